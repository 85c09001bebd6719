// Plans a convolution by Winograd's method (Lavin and Gray, 2015): chooses the size of the tile,
// and transforms and packs the weights.
//
// The image is cut into overlapping tiles. Once transformed, a tile needs one multiplication for
// each of its positions, instead of one for each output and tap. Across channels, each position is
// a GEMM.
//
// A window that is larger than the method's own is cut into pieces, which act as more input
// channels. If the pieces can lie one tile apart, a tile's second piece sees the same cells as the
// next tile's first, and the two share one transform. With dilation d, every d-th cell belongs to
// an undilated image of its own, which is called a phase.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "backends/cpu/exec/kernel.h"
#include "backends/cpu/gemm/packed_matrix.h"

namespace skiff::cpu::winograd {

// An estimate of the cycles to transform one vector of channels at one position of a tile.
inline constexpr double kTransformCycles = 3;

// The method F(outputs x outputs, taps x taps). It turns a tile of `tile` input cells a side into
// `outputs` cells a side. A position is one element of a transformed tile.
struct Method {
  int64_t tile;
  int64_t outputs;

  int64_t taps() const { return tile - outputs + 1; }
  int64_t positions() const { return tile * tile; }
  int64_t Pieces(int64_t size) const { return CeilDiv(size, taps()); }
  // How many neighbouring pieces of a window this wide share their transforms.
  int64_t SharingPieces(int64_t width) const {
    const int64_t pieces = Pieces(width);
    return outputs <= taps() && width <= (pieces - 1) * outputs + taps() ? pieces : 1;
  }
};

// Some channels of the input, under the piece of the window that starts at (dy, dx) and those that
// share its transforms.
struct Segment {
  int64_t dy;
  int64_t dx;
  Range channels;
};

// A block of the GEMMs' depth: the segments whose transforms are in the cache together, with a
// matrix of weights for each position.
struct DepthBlock {
  std::vector<Segment> segments;
  // This is the sum over the segments. A matrix has that depth for each sharing piece.
  int64_t channels = 0;
  std::vector<PackedMatrix> matrices;
};

// The tiles along one axis of the result, phase after phase.
struct Tiling {
  Tiling(int64_t cells, int64_t dilation, const Method& method)
      : phases(std::min(dilation, cells)),
        per_phase(CeilDiv(cells, dilation * method.outputs)),
        span(dilation * method.outputs) {}

  int64_t count() const { return phases * per_phase; }
  // A tile's first cell may lie past the end, in a phase that is shorter than the first.
  int64_t FirstCell(int64_t tile) const { return tile / per_phase + tile % per_phase * span; }

  int64_t phases;
  int64_t per_phase;
  int64_t span;
};

// Returns the cheapest method at the node's typical shape, if it clearly beats im2col.
std::optional<Method> ChooseMethod(const Source& source);

// Cuts the channels and the pieces of the window into blocks, and packs the weights of each.
// `weights` are [filter][tap][channel].
std::vector<DepthBlock> PackWeights(const Source& source, const Tensor& weights,
                                    const Method& method);

}  // namespace skiff::cpu::winograd
