add_executable(ocr_test batcher_test.cc regions_test.cc stages_test.cc)
target_include_directories(ocr_test PRIVATE ../models)
target_compile_definitions(ocr_test PRIVATE SKIFF_TEST_MODELS="${PROJECT_SOURCE_DIR}/tests/models"
  SKIFF_DIGITS="${PROJECT_SOURCE_DIR}/examples/digits/model")
target_compile_options(ocr_test PRIVATE -O0)
target_link_libraries(ocr_test PRIVATE skiff_tasks_objects skiff_gtest_main)
add_each_case(ocr_test)

add_pytest(ocr.pages test_pages.py)
