target_sources(skiff_core PRIVATE
  contents.cc convert.cc description.cc json.cc lite.cc lite_writer.cc load.cc named_program.cc
  program.cc protobuf.cc protobuf_writer.cc source.cc weights.cc)
target_include_directories(skiff_core SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR} ${FLATBUFFERS_INCLUDE_DIR})
target_link_libraries(skiff_core PRIVATE simdjson::simdjson)
