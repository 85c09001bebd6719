add_library(paddle_framework SHARED descs.cc operators.cc serialize.cc)
target_link_libraries(paddle_framework PRIVATE skiff_os skiff_protobuf_writer PUBLIC Skiff::skiff)
skiff_install_library(paddle_framework HEADERS include)
