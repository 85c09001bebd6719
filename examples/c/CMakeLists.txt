cmake_minimum_required(VERSION 3.21)
project(RunModel C)

if(PROJECT_IS_TOP_LEVEL)
  find_package(Skiff REQUIRED)
endif()

add_executable(run_model run_model.c)
set_target_properties(run_model PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(run_model PRIVATE Skiff::paddle_inference_c)
