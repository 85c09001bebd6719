// The cost model of the GEMM kernels, and the search for the cheapest tiling.
#include "backends/cuda/tiling.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/integer.h"

namespace skiff::cuda {
namespace {

// A tile, and what it costs in microseconds. K is consumed in chunks of 128 bytes, and
//
//   time = launch + chunks * chunk_latency + waves * (block + chunks * chunk + split)
//
// where `chunks` is the number that one block consumes, `waves` is the number of blocks on the
// busiest multiprocessor, and `split` counts only with split-K.
//
// The constants are a least-squares fit to the times of all the tilings on 250 layers of seven
// networks, on an H100. There, the model's choices are within 3% of the best on average.
// `python -m bench fit-tiling` makes such a fit, on a grid of layers. A chunk of int8 takes as
// many bytes and tensor-core cycles as one of halves, so int8 has the same constants.
struct Candidate {
  DType dtype;
  bool uses_tma;
  int rows;
  int columns;
  double launch;
  double chunk_latency;
  double block;
  double chunk;
  double split;
};

constexpr std::array<Candidate, 16> kCandidates = {{
    {DType::kFloat32, false, 64, 32, 1.32, 0.014, 0.632, 0.361, 0},
    {DType::kFloat32, false, 128, 64, 1.80, 0, 0.983, 0.997, 0},
    {DType::kFloat32, true, 64, 32, 1.12, 0.093, 0.262, 0.203, 0.351},
    {DType::kFloat32, true, 64, 64, 1.65, 0.108, 0.868, 0.342, 0.206},
    {DType::kFloat32, true, 192, 64, 1.57, 0, 2.850, 0.816, 0},
    {DType::kFloat16, false, 64, 32, 1.63, 0, 0.361, 0.159, 0.095},
    {DType::kFloat16, false, 128, 64, 1.99, 0.2, 0.996, 0.235, 0},
    {DType::kFloat16, true, 64, 32, 1.13, 0.05, 0.240, 0.098, 0.273},
    {DType::kFloat16, true, 64, 64, 1.29, 0.016, 0.370, 0.151, 0.612},
    {DType::kFloat16, true, 128, 64, 1.21, 0, 0.895, 0.237, 0},
    {DType::kFloat16, true, 192, 128, 1.37, 0, 2.357, 0.513, 0},
    {DType::kInt8, false, 64, 32, 1.63, 0, 0.361, 0.159, 0.095},
    {DType::kInt8, false, 128, 64, 1.99, 0.2, 0.996, 0.235, 0},
    {DType::kInt8, true, 64, 32, 1.13, 0.05, 0.240, 0.098, 0.273},
    {DType::kInt8, true, 64, 64, 1.29, 0.016, 0.370, 0.151, 0.612},
    {DType::kInt8, true, 128, 64, 1.21, 0, 0.895, 0.237, 0},
}};

constexpr int kMostSplits = 8;

TilingCost CostOf(const Candidate& tile, int splits, const GemmArgs& args, int multiprocessors) {
  const PackedShape& shape = args.shape;
  const int64_t blocks =
      CeilDiv(args.rows, tile.rows) * CeilDiv(shape.columns, tile.columns) * shape.groups * splits;
  // A cluster needs neighbouring multiprocessors, so large clusters leave some idle. The model
  // takes that to be one in eleven.
  const int64_t waves = CeilDiv(blocks, splits > 2 ? multiprocessors * 10 / 11 : multiprocessors);
  const int64_t chunks = CeilDiv(shape.chunks(), splits);
  return {chunks, waves,
          tile.launch + chunks * tile.chunk_latency +
              waves * (tile.block + chunks * tile.chunk + (splits > 1 ? tile.split : 0))};
}

}  // namespace

void ForEachTiling(const Queue& queue, const GemmArgs& args, bool uses_tma,
                   const std::function<void(const Tiling&, const TilingCost&)>& visit) {
  for (const Candidate& tile : kCandidates) {
    if (tile.dtype != args.shape.dtype || tile.uses_tma != uses_tma) continue;
    const int most_splits =
        queue.hopper && tile.rows == 64 ? std::clamp(args.shape.chunks(), 1, kMostSplits) : 1;
    for (int splits = 1; splits <= most_splits; splits *= 2) {
      const TilingCost cost = CostOf(tile, splits, args, queue.multiprocessors);
      if (splits == 1 || cost.waves <= 2) visit({tile.rows, tile.columns, splits, uses_tma}, cost);
    }
  }
}

Tiling ChooseTiling(const Queue& queue, const GemmArgs& args) {
  Tiling best;
  double least = INFINITY;
  ForEachTiling(queue, args, CanUseTma(queue, args),
                [&](const Tiling& tiling, const TilingCost& cost) {
                  if (cost.microseconds >= least) return;
                  least = cost.microseconds;
                  best = tiling;
                });
  return best;
}

}  // namespace skiff::cuda
