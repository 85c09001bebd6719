target_sources(skiff_core PRIVATE host.cc)
# Unlike the kernels, these loops are left to the compiler to unroll and vectorise.
set_source_files_properties(host.cc TARGET_DIRECTORY skiff_core
  PROPERTIES COMPILE_OPTIONS "${gnu_flag}-O3;${gnu_flag}-fno-trapping-math")
