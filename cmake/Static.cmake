# libskiff.a, as Skiff::static: the objects of the native, task, Paddle and C libraries in one
# archive, from which a program takes what it uses.
if(WIN32 OR NOT SKIFF_SYSTEM_LIBRARIES)
  message(FATAL_ERROR "SKIFF_STATIC needs Linux, and installed libraries for programs to link")
endif()

set(parts skiff_core skiff_os skiff_protobuf_writer paddle_inference paddle_inference_c)
set(needs simdjson cpuinfo pthread dl)
if(SKIFF_TASKS)
  list(APPEND parts skiff_tasks_objects)
  list(PREPEND needs yaml-cpp tiff jpeg webpdemux webp deflate)
endif()
list(TRANSFORM parts REPLACE ".+" "$<TARGET_OBJECTS:\\0>")
list(TRANSFORM needs PREPEND -l)

add_library(skiff_static STATIC ${parts} $<TARGET_PROPERTY:skiff_core,INTERFACE_SOURCES>)
add_library(Skiff::static ALIAS skiff_static)
set_target_properties(skiff_static PROPERTIES OUTPUT_NAME skiff EXPORT_NAME static
  LINKER_LANGUAGE CXX ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
target_link_libraries(skiff_static INTERFACE ${needs})
target_compile_features(skiff_static INTERFACE cxx_std_17)
foreach(folder include compat/inference/include compat/c/include)
  target_include_directories(skiff_static INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/${folder}>)
endforeach()
target_include_directories(skiff_static INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
install(TARGETS skiff_static EXPORT SkiffTargets ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR})
