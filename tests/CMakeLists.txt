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

add_subdirectory(api)
add_subdirectory(backends)
add_subdirectory(cli)
add_subdirectory(gpu)
add_subdirectory(install)
add_subdirectory(upstream)
add_subdirectory(zoo)
if(SKIFF_BUILD_PYTHON)
  add_subdirectory(clients)
  add_subdirectory(python)
endif()
