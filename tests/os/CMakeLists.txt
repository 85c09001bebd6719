add_executable(os_test os_test.cc)
target_link_libraries(os_test PRIVATE skiff_os GTest::gtest_main)
add_each_case(os_test)
