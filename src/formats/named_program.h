// Builds a Program from what protobuf and Paddle-Lite files have in common: operators that refer to
// variables by name, and feed and fetch operators for the inputs and outputs. A reader declares
// each variable and adds each operator as it decodes them.
#pragma once

#include <map>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/program.h"

namespace skiff::formats {

class NamedProgram {
 public:
  // Throws if this many more variables and operators would pass the limits. Readers call it before
  // they decode any of them.
  void Announce(size_t variables, size_t operators);
  // Starts the block that the following calls apply to. The first block's parent is ignored.
  void StartBlock(int64_t parent);
  // Names must stay valid until Finish.
  void Declare(std::string_view name, VarType kind, bool persistable, Variable variable);
  // Returns the variable's index, searching the enclosing blocks too. An unknown name is declared.
  int Find(std::string_view name);
  void Add(Operator op);

  Program Finish();

 private:
  struct Names {
    int parent = -1;
    int depth = 0;
    bool has_owner = false;
    std::unordered_map<std::string_view, int> variables;
  };

  void AddPort(const Operator& op, const std::vector<Slot>& slots, std::map<int64_t, Port>& ports);

  Program program_;
  std::vector<Names> names_;
  std::map<int64_t, Port> inputs_;  // The key is the feed or fetch operator's column.
  std::map<int64_t, Port> outputs_;
  size_t variable_count_ = 0;
  size_t operator_count_ = 0;
  size_t undeclared_count_ = 0;
};

// Throws if a program of this size is past the limits.
void CheckCounts(size_t blocks, size_t variables, size_t operators);

// Tells whether an attribute only records where an operator came from. Some of these are large.
bool IsProvenance(std::string_view attribute);

}  // namespace skiff::formats
