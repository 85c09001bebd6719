// Reads Paddle 3's programs (PIR), which are saved as JSON.
#pragma once

#include <string_view>

#include "formats/program.h"

namespace skiff::formats {

// Lists are resolved here, so no `combine`, `split` or `yield` operator remains. An in-place
// operator loses its trailing underscore, and assigns to the variable of its operand.
Program ReadJsonProgram(std::string_view text);

}  // namespace skiff::formats
