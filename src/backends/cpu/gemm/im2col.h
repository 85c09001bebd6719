// im2col: copies the windows of a convolution into the rows of a GEMM's left operand, one
// cache-sized block at a time.
#pragma once

#include "backends/cpu/ops/image.h"

namespace skiff::cpu {

class Im2col {
 public:
  // A row is [tap][channel], over the `channels` of one group.
  Im2col(const Operand& input, const ImageShape& output, const Slides& slides, int64_t channels);

  Range InputRows(Range rows) const { return slides_.y.Reach(rows, in_.height); }
  // Writes a row for each of these output cells, but only the columns in `depths`.
  void Gather(const ThreadContext& context, Range cells, int64_t group, Range depths, float* to,
              int64_t pitch) const;

 private:
  // Copies `count` adjacent floats of the window of each of these cells, from one row of the input.
  // `row` is null for padding.
  void GatherStretch(const float* row, Range cells, int64_t start, int64_t count, float* to,
                     int64_t pitch) const;

  Image in_;
  ImageShape out_;
  Slides slides_;
  int64_t channels_;
  int64_t stretch_;  // How many floats of a window lie together in the input.
};

}  // namespace skiff::cpu
