add_executable(tasks_test image/draw_test.cc ocr/stages_test.cc predict/decoders_test.cc
  predict/steps_test.cc predict/task_test.cc run/batcher_test.cc run/job_test.cc
  run/regions_test.cc)
target_include_directories(tasks_test PRIVATE ../models)
target_compile_definitions(tasks_test PRIVATE SKIFF_TEST_MODELS="${PROJECT_SOURCE_DIR}/tests/models"
  SKIFF_DIGITS="${PROJECT_SOURCE_DIR}/examples/digits/model")
target_compile_options(tasks_test PRIVATE -O0)
target_link_libraries(tasks_test PRIVATE skiff_tasks_objects skiff_gtest_main)
add_each_case(tasks_test)

add_executable(decode image/decode.cc)
target_link_libraries(decode PRIVATE Skiff::tasks)
add_pytest(tasks.image image)
add_pytest(tasks.ocr ocr)
