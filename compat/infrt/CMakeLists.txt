add_library(infrt SHARED predictor.cc)
target_link_libraries(infrt PUBLIC Skiff::paddle_framework PRIVATE skiff_os)
skiff_install_library(infrt HEADERS include)
