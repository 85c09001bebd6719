# Paddle's own test programs, compiled unchanged from beside the checkout.
set(upstream ${PROJECT_SOURCE_DIR}/../shared/upstream-tests)
find_package(gflags QUIET)
find_package(glog QUIET)
if(NOT EXISTS ${upstream} OR NOT gflags_FOUND OR NOT glog_FOUND)
  add_skippable_test(upstream needs --lacks "../shared, gflags or glog is missing" zoo)
  set_tests_properties(upstream PROPERTIES LABELS upstream)
  return()
endif()

function(add_upstream_program name source)
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES CXX_STANDARD 17)
  target_compile_options(${name} PRIVATE -O0 -w)
  target_include_directories(${name} PRIVATE .)
  target_link_libraries(${name} PRIVATE ${ARGN} GTest::gtest gflags glog::glog)
endfunction()

# Adds a test for each case. They need the zoo, and `device` unless that is the CPU.
function(add_upstream_cases name device argument)
  list(REMOVE_ITEM device cpu)
  foreach(case ${ARGN})
    add_test(NAME ${name}.${case} COMMAND needs zoo ${device} -- ${CMAKE_CURRENT_SOURCE_DIR}/run_case
      $<TARGET_FILE:${name}> ${argument} --gtest_filter=*.${case})
    set_tests_properties(${name}.${case} PROPERTIES
      LABELS upstream SKIP_RETURN_CODE 77 FAIL_REGULAR_EXPRESSION "Running 0 tests"
      FIXTURES_REQUIRED upstream_models)
  endforeach()
endfunction()

add_upstream_program(levit_test ${upstream}/levit_test.cc Skiff::paddle_inference)
add_upstream_cases(levit_test cpu --modeldir=ZOO/levit-128s analysis_gpu_bz1)
add_upstream_cases(levit_test cuda --modeldir=ZOO/levit-128s
  trt_fp32_bz2 serial_diff_batch_trt_fp32 multi_thread4_trt_fp32_bz2)

# Its cases pass on the CPU alone too: their twins in tests/devices assert where the steps ran.
add_upstream_program(lite_test ${upstream}/lite_mobilenetv1_test.cc
  Skiff::paddle_light_api_shared)
target_sources(lite_test PRIVATE main.cc)
target_compile_definitions(lite_test PRIVATE LITE_WITH_OPENCL LITE_WITH_NPU)
set(lite_arguments
  --model_dir=ZOO/mobilenetv1-fluid-pervar --optimized_model=${CMAKE_CURRENT_BINARY_DIR}/saved)
add_upstream_cases(lite_test cpu "${lite_arguments}" test_arm)
add_upstream_cases(lite_test opencl "${lite_arguments}" test_opencl)
add_upstream_cases(lite_test npu "${lite_arguments}" test_npu)
use_devices(lite_test.test_opencl lite_test.test_npu)

add_skippable_test(upstream_models needs zoo -- ./link_models ${CMAKE_BINARY_DIR})
set_tests_properties(upstream_models PROPERTIES LABELS upstream FIXTURES_SETUP upstream_models)

configure_file(${upstream}/infrt_test.cc.in infrt_test.cc @ONLY NO_SOURCE_PERMISSIONS)
add_upstream_program(infrt_test ${CMAKE_CURRENT_BINARY_DIR}/infrt_test.cc
  Skiff::infrt GTest::gtest_main)
target_compile_definitions(infrt_test PRIVATE INFRT_WITH_TRT)
add_upstream_cases(infrt_test cpu --gtest_brief=0 predictor)
add_upstream_cases(infrt_test cuda --gtest_brief=0 trt_predictor)

add_upstream_program(engine_op_test ${upstream}/engine_op_test.cc
  Skiff::paddle_framework GTest::gtest_main)
add_upstream_cases(engine_op_test cuda --gtest_brief=0 manual fc)

if(SKIFF_CUDA)
  target_compile_definitions(levit_test PRIVATE PADDLE_WITH_GPU)
  target_link_libraries(levit_test PRIVATE CUDA::cudart_static)
  add_upstream_cases(levit_test cuda --modeldir=ZOO/levit-128s multi_stream_thread4_trt_fp32_bz2)

  add_upstream_program(predictor_test ${upstream}/predictor_test.cc
    Skiff::paddle_inference CUDA::toolkit)
  target_sources(predictor_test PRIVATE main.cc)
  add_upstream_cases(predictor_test cuda --infer_model=${CMAKE_BINARY_DIR} use_gpu basic)
endif()
