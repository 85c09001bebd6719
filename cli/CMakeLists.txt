# The readers and writers of files, which the tests link too.
add_library(skiff_cli_files STATIC console.cc inputs.cc npy.cc numbers.cc)
target_include_directories(skiff_cli_files INTERFACE .)
target_link_libraries(skiff_cli_files PUBLIC Skiff::skiff skiff_os fmt::fmt-header-only)

add_executable(skiff_cli bench.cc inspect.cc main.cc quantize.cc run.cc summary.cc text.cc)
target_link_libraries(skiff_cli PRIVATE skiff_cli_files)
target_include_directories(skiff_cli SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
set_target_properties(skiff_cli PROPERTIES OUTPUT_NAME skiff)
if(SKIFF_TASKS)
  target_sources(skiff_cli_files PRIVATE picture_inputs.cc)
  target_link_libraries(skiff_cli_files PUBLIC Skiff::tasks)
  target_sources(skiff_cli PRIVATE ocr.cc page_printer.cc picture_folder.cc predict.cc)
else()
  target_sources(skiff_cli_files PRIVATE without_tasks.cc)
endif()
# CLI11 is large and runs once: optimising it would only triple the time to compile it.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(skiff_cli PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
install(TARGETS skiff_cli)
