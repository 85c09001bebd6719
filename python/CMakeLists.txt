find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
  ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  bindings/arrays.cc bindings/custom_ops.cc bindings/inference.cc bindings/inference_config.cc
  bindings/interpreter.cc bindings/lite.cc bindings/module.cc bindings/native.cc
  bindings/session_pool.cc)
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR}/compat)
target_link_libraries(_native PRIVATE Skiff::skiff Skiff::paddle_inference
  Skiff::paddle_light_api_shared skiff_os)

nanobind_add_module(_tasks STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  bindings/arrays.cc bindings/interpreter.cc bindings/tasks/module.cc bindings/tasks/pictures.cc
  bindings/tasks/pipelines.cc bindings/tasks/quantize.cc bindings/tasks/results.cc
  bindings/tasks/batched_model.cc bindings/tasks/json_numbers.cc)
target_include_directories(_tasks PRIVATE bindings)
target_link_libraries(_tasks PRIVATE Skiff::tasks skiff_os)
add_dependencies(_tasks _native)

if(SKBUILD)
  # A wheel is the whole installation inside the package's folder.
  set_target_properties(_native _tasks PROPERTIES INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})
  install(TARGETS _native _tasks LIBRARY DESTINATION .)
  file(GLOB license ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE)
  install(FILES ${license} DESTINATION ${license_folder}/nanobind)
  # This library's licence is only at the head of its source.
  file(READ ${nanobind_ROOT}/../ext/robin_map/include/tsl/robin_map.h header)
  string(REGEX MATCH "^[^#]*" license "${header}")
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/LICENSE "${license}")
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/LICENSE DESTINATION ${license_folder}/robin-map)
else()
  # Makes the package importable from the build folder, with PYTHONPATH=build/python.
  set(package ${CMAKE_CURRENT_BINARY_DIR}/skiff)
  set_target_properties(_native _tasks PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(MAKE_DIRECTORY ${package})
  file(GLOB parts CONFIGURE_DEPENDS skiff/*.py skiff/*.pyi skiff/serve skiff/stand_in skiff/_pyinstaller)
  foreach(part ${parts} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
    cmake_path(GET part FILENAME name)
    file(CREATE_LINK ${part} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
