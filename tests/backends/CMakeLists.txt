add_executable(backends_test
  cases.cc cases_test.cc codings_test.cc control_flow_cases.cc cpu_int8_test.cc cpu_test.cc
  fusions_test.cc gemm_test.cc
  gpu_gemm_test.cc gpu_test.cc half_test.cc int8_layers_test.cc int8_random_test.cc loops_test.cc
  cpu_indices_test.cc cpu_layers_test.cc
  harness.cc npu_test.cc opencl_test.cc own_terms_test.cc passes_test.cc random_graph.cc)
target_link_libraries(backends_test PRIVATE skiff_core skiff_gtest_main)
target_compile_options(backends_test PRIVATE -O1)

add_skippable_test(backends.cpu backends_test --gtest_filter=-Cpu/*:*Gpu*:OpenCl*:Npu*)
add_skippable_test(backends.gpu backends_test --gtest_filter=*Gpu*)
add_skippable_test(backends.opencl backends_test --gtest_filter=OpenCl*)
add_skippable_test(backends.npu backends_test --gtest_filter=Npu*-*Reference*)
add_skippable_test(backends.npu_kernels backends_test --gtest_filter=Npu*Reference*)
set_tests_properties(backends.npu_kernels PROPERTIES LABELS full)
use_devices(backends.opencl backends.npu backends.npu_kernels)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(instruction_sets amx amx-emulated avx512 avx2-vnni avx2 sse4 baseline)
else()
  set(instruction_sets neon-i8mm neon-dot neon)
endif()
# `needs` fails unless the engine, under this SKIFF_ISA, chooses that very instruction set.
foreach(isa ${instruction_sets})
  add_skippable_test(backends.${isa}
    needs ${isa} -- $<TARGET_FILE:backends_test> --gtest_filter=Cpu/*:*Int8*)
  set_tests_properties(backends.${isa} PROPERTIES ENVIRONMENT SKIFF_ISA=${isa})
endforeach()
