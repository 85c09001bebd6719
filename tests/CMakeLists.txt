include(GoogleTest)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import numpy, PIL, pytest"
  RESULT_VARIABLE pytest_is_missing ERROR_QUIET)

# Runs pytest with the other arguments. It counts as skipped if all of its cases are.
function(add_pytest name)
  set(command ${Python_EXECUTABLE} -B -m pytest -q -rs -p no:cacheprovider ${ARGN})
  if(pytest_is_missing)
    set(command sh -c "echo needs numpy, pillow and pytest && exit 77")
  endif()
  add_test(NAME ${name} COMMAND ${command} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT SKIFF_BUILD=${PROJECT_BINARY_DIR} SKIP_RETURN_CODE 77)
endfunction()

# For tests on OpenCL or the NPU module. OpenVINO's CPU device stands in for an NPU, compiled
# programs stay in the build folder, and PoCL compiles each kernel once.
function(use_devices)
  set_property(TEST ${ARGN} APPEND PROPERTY ENVIRONMENT
    SKIFF_OPENVINO_DEVICE=CPU XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/cache
    POCL_WORK_GROUP_SPECIALIZATION=0)
  set_tests_properties(${ARGN} PROPERTIES
    RESOURCE_LOCK devices SKIP_REGULAR_EXPRESSION "(there is|Skiff has) no (OpenCL|NPU)")
endfunction()

add_subdirectory(api)
add_subdirectory(backends)
add_subdirectory(cli)
add_subdirectory(devices)
add_subdirectory(differential)
add_subdirectory(docs)
add_subdirectory(formats)
add_subdirectory(fuzz)
add_subdirectory(gpu)
add_subdirectory(import)
add_subdirectory(install)
add_subdirectory(ir)
add_subdirectory(reliability)
add_subdirectory(upstream)
add_subdirectory(zoo)
if(SKIFF_BUILD_PYTHON)
  add_subdirectory(clients)
  add_subdirectory(python)
endif()
if(SKIFF_SANITIZED_ISA)
  include(sanitizers.cmake)
endif()
