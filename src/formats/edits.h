// Changes a few operators of a protobuf or JSON program, and copies all else as the file has it.
// A Program drops what Skiff does not need, so writing one afresh could lose what Paddle does.
#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/program.h"

namespace skiff::formats {

struct Edits {
  // New operators are in the program's dialect. Their attributes are ints, bools or floats with
  // their AttrType set, and their variables are float32 or int8. One without a shape stays
  // undeclared, which only a protobuf program allows.
  struct Change {
    std::vector<Operator> before;
    std::map<int, int> operands;  // The operator reads the second variable in place of the first.
    std::map<int, int> results;
    std::vector<Operator> after;
  };

  std::map<size_t, Change> changes;  // The key is the operator's index in the first block.
  std::vector<Variable> added;       // They are numbered on from the program's own.
  std::set<int> removed;             // These are weights that nothing reads any more.

  const Variable& VariableOf(const Program& program, int index) const {
    const auto own = std::ssize(program.variables);
    return index < own ? program.variables[index] : added[index - own];
  }
};

// `program` was read from `bytes`. These return the bytes of the edited program.
std::string EditProtobuf(std::string_view bytes, const Program& program, const Edits& edits);
std::string EditJson(std::string_view bytes, const Program& program, const Edits& edits);

}  // namespace skiff::formats
