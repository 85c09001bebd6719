add_executable(backends_test
  cases.cc cases_test.cc cpu_test.cc gpu_test.cc harness.cc opencl_test.cc passes_test.cc
  random_graph.cc)
target_link_libraries(backends_test PRIVATE skiff_core GTest::gtest_main)
target_compile_options(backends_test PRIVATE -O1)

add_test(NAME backends.cpu COMMAND backends_test --gtest_filter=-*Gpu*:OpenCl*)
add_test(NAME backends.gpu COMMAND backends_test --gtest_filter=*Gpu*)
set_tests_properties(backends.gpu PROPERTIES SKIP_REGULAR_EXPRESSION "there is no GPU")
add_test(NAME backends.opencl COMMAND backends_test --gtest_filter=OpenCl*)
use_devices(backends.opencl)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  foreach(isa avx2-vnni avx2 sse4 baseline)
    add_test(NAME backends.${isa} COMMAND backends_test --gtest_filter=Cpu/*:*Int8)
    set_tests_properties(backends.${isa} PROPERTIES ENVIRONMENT SKIFF_ISA=${isa})
  endforeach()
endif()
