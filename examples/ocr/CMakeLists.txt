# cmake -S examples/ocr -B /tmp/ocr -DCMAKE_PREFIX_PATH=PREFIX && cmake --build /tmp/ocr
cmake_minimum_required(VERSION 3.21)
project(ReadPage CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(Skiff REQUIRED)
  find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb REQUIRED)
endif()

add_executable(read_page image.cc read_page.cc)
set_target_properties(read_page PROPERTIES CXX_STANDARD 11 CXX_EXTENSIONS OFF)
target_include_directories(read_page SYSTEM PRIVATE ${STB_INCLUDE_DIR})
target_link_libraries(read_page PRIVATE Skiff::paddle_inference)
