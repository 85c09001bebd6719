add_library(paddle_inference SHARED
  array.cc array_ops.cc claim.cc config.cc custom_ops.cc handle.cc library.cc load.cc
  paddle_predictor.cc predictor.cc slots.cc)
target_link_libraries(paddle_inference PRIVATE Skiff::skiff skiff_os)
skiff_install_library(paddle_inference HEADERS include)
