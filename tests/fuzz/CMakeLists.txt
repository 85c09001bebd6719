add_library(fuzz_targets OBJECT edits.cc targets.cc ${PROJECT_SOURCE_DIR}/cli/npy.cc
  ${PROJECT_SOURCE_DIR}/cli/console.cc)
target_include_directories(fuzz_targets PRIVATE ${PROJECT_SOURCE_DIR}/cli)
target_compile_definitions(fuzz_targets PRIVATE SKIFF_TEST_MODELS="${PROJECT_SOURCE_DIR}/tests/models")
target_compile_options(fuzz_targets PRIVATE -O1)
target_link_libraries(fuzz_targets PUBLIC skiff_core)

add_executable(mutate mutate.cc)
target_link_libraries(mutate PRIVATE fuzz_targets skiff_core)

# Only scripts/sanitize builds it.
add_executable(fuzzer EXCLUDE_FROM_ALL libfuzzer.cc)
target_link_libraries(fuzzer PRIVATE fuzz_targets skiff_core)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)

add_executable(picture_fuzzer EXCLUDE_FROM_ALL pictures.cc)
target_link_libraries(picture_fuzzer PRIVATE skiff_tasks_objects)
target_link_options(picture_fuzzer PRIVATE -fsanitize=fuzzer)

add_pytest(fuzz .)
