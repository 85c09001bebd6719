// Splits an image into bands of lines, for the kernels that walk down it.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cuda/kernels/common.cuh"

namespace skiff::cuda {

// Short bands repeat the lines at their edges, and tall ones leave the last wave of blocks part
// empty. This returns the height for which waves * steps is least. `capacity` walkers fit on the
// device at once.
inline int ChooseBandLines(int capacity, int64_t walkers_of_band, int lines, int extra_steps) {
  constexpr int kMostLines = 32;
  int best = 1;
  int64_t least = INT64_MAX;
  for (int height = std::min(lines, kMostLines); height > 0; --height) {
    const int64_t waves = Blocks(walkers_of_band * Blocks(lines, height), capacity);
    const int64_t cost = waves * (height + extra_steps);
    if (cost >= least) continue;
    least = cost;
    best = height;
  }
  return best;
}

}  // namespace skiff::cuda
