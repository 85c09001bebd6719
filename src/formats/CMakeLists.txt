# libpaddle_framework writes programs too. It links its own copy of this library, since libskiff
# exports only the native API.
add_library(skiff_protobuf_writer STATIC protobuf_writer.cc)
target_include_directories(skiff_protobuf_writer PUBLIC
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_include_directories(skiff_protobuf_writer SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})

target_sources(skiff_core PRIVATE
  contents.cc convert.cc description.cc json.cc json_editor.cc lite.cc lite_writer.cc load.cc
  mixed_precision.cc named_program.cc program.cc protobuf.cc protobuf_editor.cc source.cc weights.cc)
target_include_directories(skiff_core SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR} ${FLATBUFFERS_INCLUDE_DIR})
target_link_libraries(skiff_core PRIVATE simdjson::simdjson skiff_protobuf_writer)
