// Reads Paddle's protobuf programs (ProgramDesc): `.pdmodel`, `__model__` and `model` files.
#pragma once

#include <optional>
#include <string_view>

#include "formats/program.h"

namespace skiff::formats {

Program ReadProtobufProgram(std::string_view bytes);

// Reads a TensorDesc message into the type and shape of a variable.
Variable ReadTensorDescription(std::string_view bytes);

// Returns the type of the real and imaginary parts, if a TensorDesc is of complex numbers.
std::optional<DType> ComplexPartsOf(std::string_view bytes);

}  // namespace skiff::formats
