target_sources(skiff_core PRIVATE
  calibration.cc coding.cc compare.cc network.cc quantize.cc relative_error.cc rewrite.cc runner.cc
  samples.cc search.cc sites.cc source_program.cc statistics.cc table.cc weights.cc)
# These have plain loops that the compiler must turn into vector code.
set_source_files_properties(coding.cc statistics.cc weights.cc TARGET_DIRECTORY skiff_core
  PROPERTIES COMPILE_OPTIONS "-ftree-vectorize;-fno-trapping-math")
