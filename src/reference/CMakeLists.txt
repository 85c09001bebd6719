target_sources(skiff_core PRIVATE
  elementwise.cc evaluate.cc image.cc movement.cc nms.cc products.cc reductions.cc sampling.cc)
# Weights are folded through these loops at load, so they are worth vectorising.
set_source_files_properties(elementwise.cc TARGET_DIRECTORY skiff_core PROPERTIES COMPILE_OPTIONS -O3)
