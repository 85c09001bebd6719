#include "backends/cpu/exec/weight_store.h"

#include <algorithm>
#include <chrono>
#include <utility>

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

void WeightStore::FillSoon(int64_t floats, std::function<void()> fill) {
  // Starting a thread takes about as long as packing this many floats.
  constexpr int64_t kLeastFloats = 32 << 10;
  fillers_.remove_if([](std::future<void>& filler) {
    if (!filler.valid()) return true;
    if (filler.wait_for(std::chrono::seconds(0)) == std::future_status::timeout) return false;
    filler.get();
    return true;
  });
  if (floats < kLeastFloats || std::ssize(fillers_) + 1 >= threads_) return fill();
  // The future keeps its function, which would keep the weights as they were.
  fillers_.push_back(
      std::async(std::launch::async | std::launch::deferred,
                 [own = std::move(fill)]() mutable { std::exchange(own, nullptr)(); }));
}

void WeightStore::WaitUntilFilled() {
  for (std::future<void>& filler : std::exchange(fillers_, {})) {
    if (filler.valid()) filler.get();
  }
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
