#include "import/buffers.h"

#include <algorithm>
#include <array>
#include <map>
#include <string_view>

namespace skiff::import {
namespace {

// Returns the variables that the operator gives new elements. Only its main result counts, since
// the others name statistics that change only in training, such as a batch norm's mean.
const std::vector<int>* AssignedBy(const formats::Operator& op) {
  constexpr auto kReshapes =
      std::to_array<std::string_view>({"reshape", "squeeze", "unsqueeze", "flatten"});
  const auto main_result = std::ranges::find_if(op.outputs, [](const formats::Slot& slot) {
    return slot.name.empty() || slot.name == "Out";
  });
  if (main_result == op.outputs.end() || !op.blocks.empty()) return nullptr;
  const bool reshapes_in_place =
      std::ranges::any_of(kReshapes, [&](auto name) { return op.type.starts_with(name); }) &&
      std::ranges::count(op.inputs, main_result->variables, &formats::Slot::variables) > 0;
  return reshapes_in_place ? nullptr : &main_result->variables;
}

class Search {
 public:
  explicit Search(const formats::Program& program) : program_(program) {
    Visit(program.blocks[0]);
    for (const formats::Port& output : program.outputs) Read(output.variable);
  }

  std::vector<int> Buffers() const {
    std::vector<int> buffers;
    for (const auto& [variable, use] : uses_) {
      if (use.is_written && use.is_old_value_read) buffers.push_back(variable);
    }
    return buffers;
  }

 private:
  struct Use {
    bool is_written = false;
    bool is_surely_written = false;  // A write inside a branch or a loop may not happen.
    bool is_old_value_read = false;
  };

  void Read(int variable) {
    if (!program_.variables[variable].weight) return;
    Use& use = uses_[variable];
    use.is_old_value_read = use.is_old_value_read || !use.is_surely_written;
  }

  void Visit(const formats::Block& block) {
    for (const formats::Operator& op : block.operators) {
      for (const formats::Slot& slot : op.inputs) {
        for (int variable : slot.variables) Read(variable);
      }
      for (int inner : op.blocks) Visit(program_.blocks[inner]);
      const std::vector<int>* assigned = AssignedBy(op);
      if (assigned == nullptr) continue;
      for (int variable : *assigned) {
        if (!program_.variables[variable].weight) continue;
        uses_[variable].is_written = true;
        if (&block == program_.blocks.data()) uses_[variable].is_surely_written = true;
      }
    }
    for (int variable : block.results) Read(variable);
  }

  const formats::Program& program_;
  std::map<int, Use> uses_;
};

}  // namespace

std::vector<int> FindBuffers(const formats::Program& program) { return Search(program).Buffers(); }

}  // namespace skiff::import
