// The windows of a convolution as rows of a matrix, gathered a cache-sized block at a time.
#pragma once

#include "backends/cpu/ops/image.h"

namespace skiff::cpu {

class Patches {
 public:
  // A row is [tap][channel], over the `channels` of one group.
  Patches(const Operand& input, const ImageShape& output, const Slides& slides, int64_t channels);

  Range InputRows(Range rows) const { return slides_.y.Reach(rows, in_.height); }
  // Writes the columns `depths` of the rows of these output cells.
  void Gather(const Lane& lane, Range cells, int64_t group, Range depths, float* to,
              int64_t pitch) const;

 private:
  // The same stretch of `count` floats for neighbouring cells, from one row of the input.
  void GatherStretch(const float* row, Range cells, int64_t start, int64_t count, float* to,
                     int64_t pitch) const;

  Image in_;
  ImageShape out_;
  Slides slides_;
  int64_t channels_;
  int64_t stretch_;  // How many floats of a window lie together in the input.
};

}  // namespace skiff::cpu
