# Twins of Paddle's GPU tests that check every element, and what else a GPU's user relies on.
add_executable(gpu_test adapters_test.cc)
target_include_directories(gpu_test PRIVATE ../models)
target_compile_definitions(gpu_test PRIVATE SKIFF_TEST_MODELS="${PROJECT_SOURCE_DIR}/tests/models")
target_compile_options(gpu_test PRIVATE -O0)
target_link_libraries(gpu_test PRIVATE
  Skiff::infrt Skiff::paddle_inference skiff_cli_files skiff_gtest_main)
if(SKIFF_CUDA)
  target_sources(gpu_test PRIVATE sessions_test.cc)
  target_link_libraries(gpu_test PRIVATE CUDA::cudart_static)
endif()
# Some cases measure or fill the whole device.
add_each_case(gpu_test RUN_SERIAL ON)
