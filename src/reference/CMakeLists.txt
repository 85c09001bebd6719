target_sources(skiff_core PRIVATE
  elementwise.cc evaluate.cc fourier.cc image.cc linear.cc linear_algebra.cc movement.cc nms.cc
  points.cc polygons.cc reductions.cc regions.cc sampling.cc special.cc)
set_source_files_properties(fourier.cc linear_algebra.cc special.cc TARGET_DIRECTORY skiff_core
  PROPERTIES COMPILE_OPTIONS "${gnu_flag}-isystem;${gnu_flag}${EIGEN_INCLUDE_DIR}"
  COMPILE_DEFINITIONS EIGEN_MPL2_ONLY)
# Weights are folded through the first two at load, and the rest have no fast twin: vectorise them.
set_source_files_properties(elementwise.cc linear.cc nms.cc reductions.cc
  TARGET_DIRECTORY skiff_core PROPERTIES COMPILE_OPTIONS ${gnu_flag}-O3)
