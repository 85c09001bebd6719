# libskiff_npu.so, which libskiff loads when an NPU is asked for. Its vendor is OpenVINO.
find_package(OpenVINO QUIET COMPONENTS Runtime)
if(NOT OpenVINO_FOUND)
  return()
endif()

skiff_add_module(skiff_npu backend.cc openvino.cc openvino_graph.cc)
target_link_libraries(skiff_npu PRIVATE openvino::runtime)
# It only builds graphs, and OpenVINO's headers are slow to optimise.
set_source_files_properties(openvino_graph.cc PROPERTIES COMPILE_OPTIONS -O0)
set_target_properties(skiff_npu PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
