// Tells which constants are sure to have the same elements, without computing them: those that
// derive from the same weights by the same primitives, in whichever of a model's graphs.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "ir/graph.h"

namespace skiff::ir {

class ConstantIds {
 public:
  // Constants with one id have the same type and elements. The graphs must not change between
  // calls.
  int Of(const Value* constant);

 private:
  // The operands must have their ids. Returns nothing for a value that is equal only to itself.
  std::optional<std::string> KeyOf(const Value& value) const;

  std::unordered_map<const Value*, int> by_value_;
  std::unordered_map<std::string, int> by_key_;
};

}  // namespace skiff::ir
