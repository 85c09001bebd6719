add_executable(api_test c_test.cc inference_test.cc lite_test.cc native_test.cc)
target_include_directories(api_test PRIVATE ../models)
target_compile_definitions(api_test PRIVATE SKIFF_TEST_MODELS="${PROJECT_SOURCE_DIR}/tests/models")
# What is tested is in the libraries, and GoogleTest's macros are slow to optimise.
target_compile_options(api_test PRIVATE -O0)
target_link_libraries(api_test PRIVATE
  Skiff::skiff Skiff::paddle_inference Skiff::paddle_inference_c Skiff::paddle_light_api_shared
  skiff_gtest_main)
add_each_case(api_test)
