target_sources(skiff_core PRIVATE
  elementwise.cc evaluate.cc image.cc linear.cc movement.cc nms.cc reductions.cc regions.cc
  sampling.cc)
# Weights are folded through the first two at load, and the last has no fast twin: vectorise them.
set_source_files_properties(elementwise.cc linear.cc regions.cc
  TARGET_DIRECTORY skiff_core PROPERTIES COMPILE_OPTIONS -O3)
