// Memory for packed weights, and access to the constants of a kernel's node.
#include "backends/cpu/exec/kernel.h"

#include "backends/cpu/gemm/quantized.h"
#include "reference/evaluate.h"

namespace skiff::cpu {

float* WeightStore::Allocate(int64_t floats) {
  floats = RoundUp(floats, kAlignment / sizeof(float));
  if (floats > std::ssize(free_) || blocks_.empty()) {
    // A tiny model takes only a small block. The unused pages of a large block cost nothing.
    constexpr int64_t kSmallBlock = 64 << 10;
    constexpr int64_t kLargeBlock = 16 << 20;
    const int64_t size =
        std::max(floats, total_ + floats <= kSmallBlock ? kSmallBlock : kLargeBlock);
    free_ = {static_cast<float*>(blocks_.emplace_back(skiff::Allocate(size * sizeof(float))).get()),
             static_cast<size_t>(size)};
  }
  const std::span<float> taken = free_.first(floats);
  free_ = free_.subspan(floats);
  total_ += floats;
  std::ranges::fill(taken, 0);
  return taken.data();
}

Tensor Source::Constant(int input) const { return reference::Evaluate(node.inputs[input]); }

bool Source::IsInt8() const { return quantized != nullptr && quantized->is_int8; }

}  // namespace skiff::cpu
