#include "formats/named_program.h"

#include <algorithm>
#include <utility>

#include "base/check.h"

namespace skiff::formats {
namespace {

// These two cannot be counted before decoding, so their limits are low enough to be reached
// quickly.
constexpr size_t kMaxBlocks = 100'000;
constexpr size_t kMaxUndeclared = 100'000;

}  // namespace

void CheckCounts(size_t blocks, size_t variables, size_t operators) {
  Check(blocks <= kMaxBlocks, "the program has more than {} blocks", kMaxBlocks);
  Check(variables <= kMaxVariables, "the program has more than {} variables", kMaxVariables);
  Check(operators <= kMaxOperators, "the program has more than {} operators", kMaxOperators);
}

bool IsProvenance(std::string_view attribute) {
  return attribute == "op_callstack" || attribute == "op_namescope" || attribute == "op_device" ||
         attribute == "op_role" || attribute == "op_role_var" || attribute == "struct_name";
}

void NamedProgram::Announce(size_t variables, size_t operators) {
  CheckCounts(names_.size(), variable_count_ += variables, operator_count_ += operators);
}

void NamedProgram::StartBlock(int64_t parent) {
  Names names;
  if (!names_.empty()) {
    // A block that training left behind can have lost its parent.
    names.parent = parent >= 0 && parent < std::ssize(names_) ? static_cast<int>(parent) : 0;
    names.depth = names_[names.parent].depth + 1;
    Check(names.depth <= kMaxNesting, "blocks are nested more than {} deep", kMaxNesting);
    CheckCounts(names_.size() + 1, variable_count_, operator_count_);
  }
  names_.push_back(std::move(names));
  program_.blocks.emplace_back();
}

void NamedProgram::Declare(std::string_view name, VarType kind, bool persistable,
                           Variable variable) {
  using enum VarType;
  // A weight may be declared again in each block that uses it.
  if (persistable && names_.front().variables.contains(name)) return;
  variable.name = name;
  variable.is_array = kind == kLodTensorArray;
  variable.is_stored = persistable && names_.size() == 1 && kind != kFeedMinibatch &&
                       kind != kFetchList && kind != kRaw;
  names_.back().variables[name] = program_.AddVariable(std::move(variable));
}

int NamedProgram::Find(std::string_view name) {
  for (int block = static_cast<int>(names_.size()) - 1; block >= 0; block = names_[block].parent) {
    const auto found = names_[block].variables.find(name);
    if (found != names_[block].variables.end()) return found->second;
  }
  Check(++undeclared_count_ <= kMaxUndeclared, "more than {} variables are not declared",
        kMaxUndeclared);
  return names_.front().variables[name] = program_.AddVariable({std::string(name)});
}

void NamedProgram::AddPort(const Operator& op, const std::vector<Slot>& slots,
                           std::map<int64_t, Port>& ports) {
  const auto column = std::ranges::find(op.attributes, "col", &Attribute::name);
  Check(column != op.attributes.end() && std::holds_alternative<int64_t>(column->value) &&
            slots.size() == 1 && slots[0].variables.size() == 1,
        "a {} operator is malformed", op.type);
  const int variable = slots[0].variables[0];
  ports[std::get<int64_t>(column->value)] = {program_.variables[variable].name, variable};
}

void NamedProgram::Add(Operator op) {
  // Paddle-Lite's converter names each operator's kernel, whichever format it writes.
  if (std::ranges::count(op.attributes, "__@kernel_type_attr@__", &Attribute::name) > 0)
    program_.dialect = Dialect::kLite;
  if (op.type == "feed") return AddPort(op, op.outputs, inputs_);
  if (op.type == "fetch" || op.type == "fetch_v2") return AddPort(op, op.inputs, outputs_);
  program_.blocks.back().operators.push_back(std::move(op));
}

Program NamedProgram::Finish() {
  Check(!names_.empty(), "the program has no block");
  for (int block = 0; block < std::ssize(names_); ++block) {
    for (const Operator& op : program_.blocks[block].operators) {
      for (int inner : op.blocks) {
        Check(inner > block && inner < std::ssize(names_) &&
                  !std::exchange(names_[inner].has_owner, true),
              "{} refers to the block {}, which it cannot own", op.type, inner);
      }
    }
  }
  for (auto& entry : inputs_) program_.inputs.push_back(std::move(entry.second));
  for (auto& entry : outputs_) program_.outputs.push_back(std::move(entry.second));
  return std::move(program_);
}

}  // namespace skiff::formats
