add_library(paddle_inference_c SHARED boundary.cc config.cc predictor.cc tensor.cc tuning.cc)
target_link_libraries(paddle_inference_c PRIVATE Skiff::paddle_inference)
skiff_install_library(paddle_inference_c HEADERS include)
