// Laying out a run's intermediate tensors in one block of memory.
#pragma once

#include <cstdint>
#include <span>

namespace skiff::runtime {

struct ArenaBlock {
  int64_t bytes = 0;
  int first_step = 0;  // It is live from this step to last_step, which is no earlier.
  int last_step = 0;
  int64_t offset = 0;  // PlanArena sets this.
};

// Gives blocks that are live together disjoint ranges, at multiples of `alignment`, and returns the
// arena's size. It runs for each new shape, in time n log n.
int64_t PlanArena(std::span<ArenaBlock> blocks, int64_t alignment);

}  // namespace skiff::runtime
