// Finds the results that can be computed in place. A layer that adds a residual, or an elementwise
// step, then touches half as much memory, and writes to cache lines that its core already holds.
#pragma once

#include <span>
#include <vector>

#include "backends/cpu/exec/bands.h"

namespace skiff::cpu {

// Two storages of the arena, of which the second takes over the memory of the first.
struct Overwrite {
  int input;
  int result;
};

// Lists them in the order of their steps. The result of one may be the input of a later one.
std::vector<Overwrite> FindOverwrites(std::span<const BoundStep> steps,
                                      std::span<const BoundStorage> storages,
                                      std::span<const Chain> chains);

}  // namespace skiff::cpu
