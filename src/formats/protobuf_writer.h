// Writes Paddle's protobuf programs, and the headers of the records in its weight files. libskiff
// and libpaddle_framework each link a copy, so the writer uses nothing else of the engine.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "formats/description.h"

namespace skiff::formats {

// Both encodings of a variable parse to the same declaration.
enum class VariableEncoding {
  kConverted,  // Converted models state `persistable` before the type, and always a LoD level.
  kCanonical,  // Paddle's own classes write the fields in order, and omit an unset LoD level.
};

// These return a serialised ProgramDesc, BlockDesc, VarDesc and OpDesc.
std::string ProtobufProgramOf(const Description& description, VariableEncoding encoding);
std::string ProtobufBlockOf(const Description::Block& block, VariableEncoding encoding);
std::string ProtobufVariableOf(const Description::Variable& variable);
std::string ProtobufOperatorOf(const Description::Operator& op);

// Returns the bytes that come before a tensor's elements in a weight file.
std::string RecordHeaderOf(DType dtype, std::span<const int64_t> shape);

}  // namespace skiff::formats
