add_library(paddle_framework SHARED descs.cc operators.cc serialize.cc)
target_link_libraries(paddle_framework PUBLIC Skiff::skiff)
target_include_directories(paddle_framework SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
skiff_install_library(paddle_framework HEADERS include)
