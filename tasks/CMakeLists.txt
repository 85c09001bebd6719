# The task library: from a picture to an answer. It uses only the native API and the platform layer.
add_library(skiff_tasks_objects OBJECT config.cc)
target_include_directories(skiff_tasks_objects PUBLIC .)
target_compile_definitions(skiff_tasks_objects PRIVATE $<$<BOOL:${WIN32}>:SKIFF_BUILDING>)
target_link_libraries(skiff_tasks_objects
  PUBLIC Skiff::skiff skiff_os fmt::fmt-header-only Threads::Threads yaml-cpp::yaml-cpp
    simdjson::simdjson)

add_subdirectory(c)
add_subdirectory(image)
add_subdirectory(ocr)
add_subdirectory(predict)
add_subdirectory(preprocess)
add_subdirectory(run)
add_subdirectory(samples)

add_library(skiff_tasks SHARED)
target_link_libraries(skiff_tasks PUBLIC Skiff::skiff PRIVATE skiff_tasks_objects)
set_target_properties(skiff_tasks PROPERTIES EXPORT_NAME tasks)
add_library(Skiff::tasks ALIAS skiff_tasks)
skiff_install_library(skiff_tasks)
