#include "runtime/arena_plan.h"

#include <algorithm>
#include <vector>

#include "base/integer.h"

namespace skiff::runtime {

// First fit, in the order of the steps: the lowest addresses, which are still in the cache, are
// reused first.
int64_t PlanArena(std::span<ArenaBlock> blocks, int64_t alignment) {
  std::vector<ArenaBlock*> order;
  for (ArenaBlock& block : blocks) {
    if (block.bytes > 0) order.push_back(&block);
  }
  std::ranges::stable_sort(order, {}, &ArenaBlock::first_step);

  const auto end_of = [&](const ArenaBlock& block) {
    return CheckedAdd(CheckedAdd(block.offset, block.bytes), alignment - 1) / alignment * alignment;
  };
  int64_t size = 0;
  std::vector<const ArenaBlock*> live;  // By offset.
  for (ArenaBlock* block : order) {
    std::erase_if(live,
                  [&](const ArenaBlock* other) { return other->last_step < block->first_step; });
    block->offset = 0;
    auto next = live.begin();
    for (; next != live.end() && (*next)->offset < end_of(*block); ++next)
      block->offset = end_of(**next);
    live.insert(next, block);
    size = std::max(size, end_of(*block));
  }
  return size;
}

}  // namespace skiff::runtime
