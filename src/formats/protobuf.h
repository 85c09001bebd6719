// Paddle's ProgramDesc: `.pdmodel`, `__model__` and `model` files.
#pragma once

#include <string_view>

#include "formats/program.h"

namespace skiff::formats {

Program ReadProtobufProgram(std::string_view bytes);

// A TensorDesc message, as the type and shape of a variable.
Variable ReadTensorDescription(std::string_view bytes);

}  // namespace skiff::formats
