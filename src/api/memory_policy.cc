#include "api/memory_policy.h"

#include <algorithm>

namespace skiff {
namespace {

constexpr size_t kHarmlessBytes = size_t{32} << 20;
// The memory goes after 64 requests in a row that need half of it, or 8 that need a sixteenth.
constexpr size_t kMostRatio = 16;
constexpr size_t kMostExcess = 128;

}  // namespace

bool MemoryPolicy::Record(size_t needed) {
  held_ = std::max(held_, needed);
  const bool is_small = needed <= held_ / 2 && held_ - needed > kHarmlessBytes;
  excess_ = is_small ? excess_ + std::min(held_ / std::max<size_t>(needed, 1), kMostRatio) : 0;
  return excess_ >= kMostExcess;
}

bool MemoryPolicy::HoldsMuch() const { return held_ > 2 * kHarmlessBytes; }

}  // namespace skiff
