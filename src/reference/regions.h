// Tells which cells of an image each bin of a region reads, for RoIAlign and RoIPool.
#pragma once

#include "reference/sampling.h"

namespace skiff::reference {

struct RegionTaps {
  AxisTaps rows;
  AxisTaps columns;
};

// `shape` is that of the batch of images. Throws if the image or the box is out of range.
RegionTaps TapsOf(const ir::RegionPool& op, const Ints& shape, int64_t image, const float* box);

}  // namespace skiff::reference
