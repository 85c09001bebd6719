add_executable(allocations allocations.cc)
target_link_libraries(allocations PRIVATE Skiff::skiff ${CMAKE_DL_LIBS})

add_executable(threads_test threads_test.cc)
target_compile_definitions(threads_test PRIVATE SKIFF_SOURCE="${PROJECT_SOURCE_DIR}")
target_link_libraries(threads_test PRIVATE Skiff::paddle_inference Skiff::skiff skiff_gtest_main)
add_test(NAME reliability.threads COMMAND threads_test)

if(SKIFF_BUILD_PYTHON)
  add_pytest(reliability . -m "not long")
  add_pytest(reliability.long . -m long)
  set_property(TEST reliability reliability.long APPEND PROPERTY
    ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR})
  set_tests_properties(reliability.long PROPERTIES LABELS full)
endif()

foreach(sanitizer address thread)
  add_test(NAME reliability.${sanitizer}_sanitizer
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/sanitize ${sanitizer})
  set_tests_properties(reliability.${sanitizer}_sanitizer PROPERTIES
    LABELS full RUN_SERIAL ON TIMEOUT 3600)
endforeach()
