add_library(bench_interfaces MODULE EXCLUDE_FROM_ALL interfaces.cc)
target_link_libraries(bench_interfaces PRIVATE
  Skiff::skiff Skiff::paddle_inference Skiff::paddle_inference_c Skiff::paddle_light_api_shared)

add_executable(skiff_scaling scaling.cc)
target_link_libraries(skiff_scaling PRIVATE skiff Threads::Threads)

add_executable(new_shapes new_shapes.cc)
target_link_libraries(new_shapes PRIVATE skiff_cli_files)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_library(hide_avx512 MODULE hide_avx512.c)
  target_compile_definitions(hide_avx512 PRIVATE _GNU_SOURCE)
endif()
