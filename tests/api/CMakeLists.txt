add_library(test_custom_ops MODULE ../models/custom/ops.cc)
target_compile_options(test_custom_ops PRIVATE -O0)
target_link_libraries(test_custom_ops PRIVATE Skiff::paddle_inference)

add_executable(api_test
  c_test.cc calibration_test.cc custom_op_test.cc inference_test.cc lite_image_test.cc lite_test.cc
  native_test.cc paddle1_test.cc)
target_include_directories(api_test PRIVATE ../models)
target_compile_definitions(api_test PRIVATE SKIFF_TEST_MODELS="${PROJECT_SOURCE_DIR}/tests/models"
  SKIFF_TEST_OPS="$<TARGET_FILE:test_custom_ops>" SKIFF_LIBRARY="$<TARGET_FILE:skiff>")
add_dependencies(api_test test_custom_ops)
# What is tested is in the libraries, and GoogleTest's macros are slow to optimise.
target_compile_options(api_test PRIVATE -O0)
target_link_libraries(api_test PRIVATE
  Skiff::skiff Skiff::paddle_inference Skiff::paddle_inference_c Skiff::paddle_light_api_shared
  skiff_gtest_main)
add_each_case(api_test)

add_executable(tasks_c_test tasks_c_test.cc)
target_compile_definitions(tasks_c_test PRIVATE SKIFF_TEST_MODELS="${PROJECT_SOURCE_DIR}/tests/models")
target_compile_options(tasks_c_test PRIVATE -O0)
target_link_libraries(tasks_c_test PRIVATE Skiff::tasks skiff_gtest_main)
add_each_case(tasks_c_test)
