// What protobuf and Paddle-Lite files share: operators that refer to variables by name, and feed
// and fetch operators for the inputs and outputs. A reader declares and adds what it decodes.
#pragma once

#include <map>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/program.h"

namespace skiff::formats {

class NamedProgram {
 public:
  // Throws if so many more would be past the limits. Readers call it before they decode any.
  void Announce(size_t variables, size_t operators);
  // The other calls apply to the latest block. The first one's parent is ignored.
  void StartBlock(int64_t parent);
  // Names must stay valid until Finish.
  void Declare(std::string_view name, VarType kind, bool persistable, Variable variable);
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
  std::map<int64_t, Port> inputs_;  // By column.
  std::map<int64_t, Port> outputs_;
  size_t variable_count_ = 0;
  size_t operator_count_ = 0;
  size_t undeclared_count_ = 0;
};

// Throws if a program of this size is past the limits.
void CheckCounts(size_t blocks, size_t variables, size_t operators);

// Whether the attribute only records where an operator came from. Some of these are large.
bool IsProvenance(std::string_view attribute);

}  // namespace skiff::formats
