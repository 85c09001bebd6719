add_executable(ir_test builder_test.cc dim_test.cc rows_test.cc)
target_link_libraries(ir_test PRIVATE skiff_core skiff_gtest_main)
target_compile_options(ir_test PRIVATE -O0)
add_test(NAME ir COMMAND ir_test)
