# cmake -S examples/ocr -B /tmp/ocr -DCMAKE_PREFIX_PATH=PREFIX && cmake --build /tmp/ocr
cmake_minimum_required(VERSION 3.21)
project(ReadPage C CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(Skiff REQUIRED)
endif()

add_executable(read_page read_page.cc)
set_target_properties(read_page PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
target_link_libraries(read_page PRIVATE Skiff::tasks)

add_executable(read_page_c read_page.c)
set_target_properties(read_page_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(read_page_c PRIVATE Skiff::tasks)
