add_library(paddle_inference SHARED
  array.cc claim.cc config.cc handle.cc library.cc load.cc predictor.cc slots.cc)
target_link_libraries(paddle_inference PRIVATE Skiff::skiff)
skiff_install_library(paddle_inference HEADERS include)
