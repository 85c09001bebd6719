add_executable(predict_test decoders_test.cc steps_test.cc task_test.cc)
target_compile_options(predict_test PRIVATE -O0)
target_link_libraries(predict_test PRIVATE skiff_tasks_objects skiff_gtest_main)
add_test(NAME predict COMMAND predict_test)
