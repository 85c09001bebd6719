#include "backends/cpu/exec/weight_store.h"

#include <algorithm>

#include "base/limits.h"
#include "base/memory.h"
#include "reference/evaluate.h"

namespace skiff::cpu {

float* WeightStore::Allocate(int64_t floats) {
  CheckDeadline();
  floats = RoundUp(floats, kAlignment / sizeof(float));
  // A tiny model takes only a small block. The unused pages of a large block cost nothing.
  constexpr int64_t kSmallBlock = 64 << 10;
  constexpr int64_t kLargeBlock = 4 << 20;
  if (floats > std::ssize(free_) || blocks_.empty()) {
    const int64_t large = std::clamp(total_, kLargeBlock, 4 * kLargeBlock);
    const int64_t size = std::max(floats, total_ + floats <= kSmallBlock ? kSmallBlock : large);
    free_ = {static_cast<float*>(blocks_.emplace_back(skiff::Allocate(size * sizeof(float))).get()),
             static_cast<size_t>(size)};
    // A large block comes from the system as zeros, and takes no memory until it is written.
    if (size < kLargeBlock) std::ranges::fill(free_, 0);
  }
  const std::span<float> taken = free_.first(floats);
  free_ = free_.subspan(floats);
  total_ += floats;
  return taken.data();
}

Tensor WeightStore::Evaluate(const ir::Value* constant) {
  const auto kept = kept_.find(ids_.Of(constant));
  if (kept != kept_.end()) return kept->second;
  Tensor elements = reference::Evaluate(constant);
  reference::Forget(constant);
  return elements;
}

Tensor WeightStore::Keep(const ir::Value* constant) {
  return kept_[ids_.Of(constant)] = Evaluate(constant);
}

}  // namespace skiff::cpu
