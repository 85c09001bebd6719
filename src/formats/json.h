// Reads Paddle 3's programs (PIR), which are saved as JSON.
#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/program.h"

namespace skiff::formats {

// Lists are resolved here, so no `combine`, `split` or `yield` operator remains. An in-place
// operator loses its trailing underscore, and assigns to the variable of its operand.
Program ReadJsonProgram(std::string_view text);

// Where the parts of a Program are in its text.
struct JsonIndex {
  std::unordered_map<int64_t, std::vector<int>> variables;  // The key is a value's id.
  std::vector<size_t> positions;  // Each operator of the first block is at this one in its "ops".
};
// The text must be one that ReadJsonProgram takes.
JsonIndex IndexJsonProgram(std::string_view text);

}  // namespace skiff::formats
