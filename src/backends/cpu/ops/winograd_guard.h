// Keeps Winograd's convolution from the tiles that it would get wrong. Its error is in proportion
// to the largest cell of a tile, and a NaN spreads over the tile. So a tile is computed as a plain
// sum unless its cells are finite and of like size, or all zero. That is decided from the tile's
// own input, so it does not depend on how threads share the work.
#pragma once

#include <vector>

#include "backends/cpu/exec/epilogue.h"
#include "backends/cpu/gemm/im2col.h"
#include "backends/cpu/ops/winograd_plan.h"

namespace skiff::cpu::winograd {

// Neighbouring tiles of one row and phase.
struct TileRun {
  int64_t image;
  int64_t y;  // y and x are those of the first output cell.
  int64_t x;
  int64_t count;
  int64_t slot;  // The first tile's row in the scratch memory of its block.
};

struct GuardWeights {
  // `weights` are [filter][tap][channel], and `like` is any of the transformed matrices.
  GuardWeights(const Tensor& weights, const std::vector<float>& channel_weights,
               const PackedMatrix& like, WeightStore& store);

  const float* factors;             // What each channel counts for in the size of a cell.
  std::vector<PackedMatrix> plain;  // The weights as they are, for each panel of `like`.
  Ints first_columns;               // Where each of those panels starts.
};

class Guard {
 public:
  Guard(const GuardWeights& weights, const Method& method, const Operand& input,
        const ImageShape& output, const Slides& slides);

  // How many floats of scratch the functions below need, for runs of up to `tiles` tiles.
  int64_t ScratchSize(int64_t tiles) const;

  // Calls visit(part, is_safe) for parts that together cover the run. `visit` may not use `scratch`
  // other than through ComputePlainly.
  template <typename Visitor>
  void Split(const TileRun& run, const ThreadContext& context, float* scratch,
             Visitor visit) const {
    const uint8_t* is_safe = Judge(run, context, scratch);
    for (int64_t first = 0, end = 0; first < run.count; first = end) {
      while (end < run.count && is_safe[end] == is_safe[first]) ++end;
      visit(TileRun{run.image, run.y, run.x + first * method_.outputs * slides_.x.dilation,
                    end - first, run.slot + first},
            is_safe[first] != 0);
    }
  }

  // Stores `count` results of one row and phase, from this cell on, without the epilogue's passes.
  void ComputePlainly(int64_t first_cell, int64_t count, Range panels, const Output& out,
                      const ThreadContext& context, float* scratch) const;

 private:
  // Returns a flag for each tile, which lies in `scratch` beyond what ComputePlainly uses.
  const uint8_t* Judge(const TileRun& run, const ThreadContext& context, float* scratch) const;
  // Whether a window of the tile that starts at this output cell lies mostly outside the image.
  bool HasWindowOfPadding(int64_t y, int64_t x) const;
  int64_t RangePitch(int64_t tiles) const;

  const GuardWeights& weights_;
  Method method_;
  Image in_;
  ImageShape output_;
  Slides slides_;
  Im2col im2col_;
  // The cells that the transforms of a tile read, over all the pieces of the window.
  int64_t span_down_;
  int64_t span_across_;
  int64_t im2col_pitch_;
};

}  // namespace skiff::cpu::winograd
