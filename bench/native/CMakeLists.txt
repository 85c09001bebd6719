add_library(bench_interfaces MODULE EXCLUDE_FROM_ALL interfaces.cc)
target_link_libraries(bench_interfaces PRIVATE
  Skiff::skiff Skiff::paddle_inference Skiff::paddle_inference_c Skiff::paddle_light_api_shared)

add_executable(bench_scaling scaling.cc)
target_link_libraries(bench_scaling PRIVATE skiff_cli_files Threads::Threads)

add_executable(bench_new_shapes new_shapes.cc)
target_link_libraries(bench_new_shapes PRIVATE skiff_cli_files)

add_executable(bench_gemm EXCLUDE_FROM_ALL gemm.cc)
target_link_libraries(bench_gemm PRIVATE skiff_core)

add_executable(bench_streams streams.cc)
target_link_libraries(bench_streams PRIVATE skiff_cli_files Threads::Threads)

if(TARGET skiff_cuda)
  add_executable(bench_tilings EXCLUDE_FROM_ALL tilings.cc $<TARGET_OBJECTS:skiff_cuda>)
  target_link_libraries(bench_tilings PRIVATE skiff_gpu CUDA::cudart_static)
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_library(hide_avx512 MODULE hide_avx512.c)
  target_compile_definitions(hide_avx512 PRIVATE _GNU_SOURCE)
endif()

add_executable(bench_ocr_pages ocr_pages.cc)
target_link_libraries(bench_ocr_pages PRIVATE Skiff::tasks)
