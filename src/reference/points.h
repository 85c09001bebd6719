// Tells which cells a bilinear sample at a point reads, and with what weights.
#pragma once

#include <array>
#include <cstdint>

namespace skiff::reference {

struct Neighbor {
  int64_t index = -1;  // It is negative outside the image.
  float weight = 0;
};

// Returns the cells on either side of `position`, along an axis of `extent` cells.
inline std::array<Neighbor, 2> NeighborsOf(float position, int64_t extent) {
  std::array<Neighbor, 2> neighbors;
  const bool is_near = position >= -1 && position < static_cast<float>(extent);
  if (!is_near) return neighbors;
  const int64_t low = position < 0 ? -1 : static_cast<int64_t>(position);
  const float fraction = position - static_cast<float>(low);
  if (low >= 0 && low < extent) neighbors[0] = {low, 1 - fraction};
  if (low + 1 < extent) neighbors[1] = {low + 1, fraction};
  return neighbors;
}

}  // namespace skiff::reference
