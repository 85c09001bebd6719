#include "backends/cpu/exec/overwrites.h"

#include <algorithm>

namespace skiff::cpu {
namespace {

bool LieAlike(const Operand& a, const Operand& b) {
  return a.offset == b.offset && a.dtype == b.dtype && a.shape == b.shape && a.strides == b.strides;
}

}  // namespace

std::vector<Overwrite> FindOverwrites(std::span<const BoundStep> steps,
                                      std::span<const BoundStorage> storages,
                                      std::span<const Chain> chains) {
  std::vector<Overwrite> overwrites;
  auto chain = chains.begin();
  for (int64_t step = 0; step < std::ssize(steps); ++step) {
    if (chain != chains.end() && chain->steps.end == step) ++chain;
    const BoundStep& bound = steps[step];
    if (bound.tasks.size() != 1 || bound.tasks[0]->overwritable_input < 0) continue;
    const Operand& input = bound.inputs[bound.tasks[0]->overwritable_input];
    const Operand& result = bound.outputs[0];
    const BoundStorage& from = storages[input.storage];
    const BoundStorage& to = storages[result.storage];
    if (!from.may_be_ring || !to.may_be_ring || from.steps.end != step + 1 ||
        to.steps.begin != step || from.shape != to.shape || !LieAlike(input, result))
      continue;
    // The steps of a chain run side by side, so no other may use either storage. That also rules
    // out rings.
    const bool is_chained = chain != chains.end() && chain->steps.begin <= step;
    const Range together = is_chained ? chain->steps : Range{step, step + 1};
    int64_t uses = 0;
    for (const BoundStep& other : steps.subspan(together.begin, together.size())) {
      for (const auto* operands : {&other.inputs, &other.outputs}) {
        uses += std::ranges::count_if(*operands, [&](const Operand& operand) {
          return operand.storage == input.storage || operand.storage == result.storage;
        });
      }
    }
    if (uses == 2) overwrites.push_back({input.storage, result.storage});
  }
  return overwrites;
}

}  // namespace skiff::cpu
