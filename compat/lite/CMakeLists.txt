add_library(paddle_light_api_shared SHARED
  devices.cc image_preprocess.cc inner_predictor.cc place.cc predictor.cc save.cc tensor.cc)
target_link_libraries(paddle_light_api_shared PRIVATE Skiff::skiff Skiff::paddle_inference skiff_os)
# Paddle Inference has a paddle_api.h too, so Lite's folder comes first.
target_include_directories(paddle_light_api_shared INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include/lite/api>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/lite/api>)
skiff_install_library(paddle_light_api_shared HEADERS include)

# Lite's other library, which adds CxxConfig, is the same one here.
if(NOT WIN32)
  set(full_api ${CMAKE_CURRENT_BINARY_DIR}/libpaddle_full_api_shared.so)
  file(CREATE_LINK libpaddle_light_api_shared.so ${full_api} SYMBOLIC)
  install(FILES ${full_api} DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
