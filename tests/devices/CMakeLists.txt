add_executable(devices_test cores_test.cc places_test.cc)
target_include_directories(devices_test PRIVATE ../models)
target_compile_definitions(devices_test PRIVATE SKIFF_TEST_MODELS="${PROJECT_SOURCE_DIR}/tests/models")
target_compile_options(devices_test PRIVATE -O0)
target_link_libraries(devices_test PRIVATE
  skiff_core_archive Skiff::paddle_inference Skiff::paddle_light_api_shared skiff_gtest_main)

add_test(NAME devices.cores COMMAND devices_test --gtest_filter=Cores.*)
add_skippable_test(devices.opencl devices_test --gtest_filter=OnOpenCl.*)
add_skippable_test(devices.npu devices_test --gtest_filter=OnNpu.*)
add_pytest(devices.programs .)
use_devices(devices.opencl devices.npu devices.programs)
