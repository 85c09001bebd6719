# It calls only Skiff's public API, which each program links in its own way.
add_library(skiff_needs OBJECT needs.cc)
target_include_directories(skiff_needs PUBLIC . PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(skiff_needs PRIVATE
  SKIFF_SOURCE="${PROJECT_SOURCE_DIR}" SKIFF_BUILT_CUDA=$<TARGET_EXISTS:skiff_cuda>
  SKIFF_BUILT_OPENCL=$<TARGET_EXISTS:skiff_opencl> SKIFF_BUILT_NPU=$<TARGET_EXISTS:skiff_npu>)

add_library(skiff_gtest_main OBJECT gtest_main.cc)
target_sources(skiff_gtest_main INTERFACE $<TARGET_OBJECTS:skiff_needs>)
target_link_libraries(skiff_gtest_main PUBLIC skiff_needs GTest::gmock)

add_executable(needs main.cc)
target_link_libraries(needs PRIVATE skiff_needs skiff_core)

add_executable(specimens specimens.cc)
target_link_libraries(specimens PRIVATE skiff_gtest_main Skiff::skiff)

# This fails even if the tests of what is required were never built.
add_test(NAME needs.required COMMAND needs --required)
add_pytest(needs.verdicts .)
use_devices(needs.required needs.verdicts)
