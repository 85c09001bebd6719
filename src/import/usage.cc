#include "import/usage.h"

#include "base/check.h"

namespace skiff::import {

Usage::Usage(const formats::Program& program, int block) {
  Add(program, program.blocks[block], 0);
  if (block != 0) return;
  for (const formats::Port& output : program.outputs) ++counts_[output.variable].reads;
}

Usage::Counts Usage::Of(int variable) const {
  const auto found = counts_.find(variable);
  return found == counts_.end() ? Counts{} : found->second;
}

void Usage::Add(const formats::Program& program, const formats::Block& block, int depth) {
  Check(depth <= formats::kMaxNesting, "blocks are nested more than {} deep", formats::kMaxNesting);
  for (const formats::Operator& op : block.operators) {
    // Protobuf's control flow lists more variables than its block touches.
    const auto is_hint = [&](const formats::Slot& slot) {
      return !op.blocks.empty() && !slot.name.empty() && !slot.name.starts_with("Cond");
    };
    for (const formats::Slot& slot : op.inputs) {
      if (is_hint(slot)) continue;
      for (int variable : slot.variables) ++counts_[variable].reads;
    }
    for (int inner : op.blocks) Add(program, program.blocks[inner], depth + 1);
    for (const formats::Slot& slot : op.outputs) {
      if (is_hint(slot)) continue;
      for (int variable : slot.variables) {
        if (counts_[variable].writes++ == 0) written_.push_back(variable);
      }
    }
  }
  for (int variable : block.results) ++counts_[variable].reads;
}

}  // namespace skiff::import
