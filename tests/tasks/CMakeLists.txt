add_executable(pages_test draw_test.cc job_test.cc)
target_link_libraries(pages_test PRIVATE skiff_tasks_objects skiff_gtest_main)
add_each_case(pages_test)

add_executable(decode decode.cc)
target_link_libraries(decode PRIVATE Skiff::tasks)
add_pytest(pictures .)
