include(GoogleTest)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import numpy, PIL, pytest"
  RESULT_VARIABLE pytest_is_missing ERROR_QUIET)

# Adds a test that reports a skip by the exit status 77. See needs/needs.h.
function(add_skippable_test name)
  add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

# Adds a test for each case of a GoogleTest program. The other arguments are the tests' properties.
function(add_each_case target)
  # The pattern, which never matches, replaces CMake's own: that would hide a crash after a skip.
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120
    PROPERTIES SKIP_RETURN_CODE 77 SKIP_REGULAR_EXPRESSION "a^" ${ARGN})
endfunction()

# Runs pytest with the other arguments. It counts as skipped if all of its cases are.
function(add_pytest name)
  if(pytest_is_missing)
    add_skippable_test(${name} needs --lacks "Python lacks numpy, pillow or pytest"
      cuda opencl npu zoo paddle clients)
  else()
    add_skippable_test(${name} ${Python_EXECUTABLE} -B -m pytest -q -rs -p no:cacheprovider ${ARGN})
  endif()
  set_tests_properties(${name} PROPERTIES ENVIRONMENT SKIFF_BUILD=${PROJECT_BINARY_DIR})
endfunction()

# For tests on OpenCL or the NPU module. OpenVINO's CPU device stands in for an NPU, compiled
# programs stay in the build folder, and PoCL compiles each kernel once.
function(use_devices)
  set_property(TEST ${ARGN} APPEND PROPERTY ENVIRONMENT
    SKIFF_OPENVINO_DEVICE=CPU XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/cache
    POCL_WORK_GROUP_SPECIALIZATION=0)
  set_tests_properties(${ARGN} PROPERTIES RESOURCE_LOCK devices)
endfunction()

if(WIN32)  # The other tests need POSIX. scripts/windows runs those in windows/ as well.
  add_subdirectory(os)
  return()
endif()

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
add_subdirectory(needs)
add_subdirectory(os)
add_subdirectory(reliability)
add_subdirectory(tasks)
add_subdirectory(upstream)
add_subdirectory(zoo)
if(SKIFF_BUILD_PYTHON)
  add_subdirectory(clients)
  add_subdirectory(python)
  add_subdirectory(serve)
endif()
if(SKIFF_SANITIZED_ISA)
  include(sanitizers.cmake)
endif()
