#include "backends/cuda/tiling.h"

#include "base/integer.h"

namespace skiff::cuda {

Tiling ChooseTiling(const Queue& queue, const ProductArgs& args) {
  const PackedShape& shape = args.shape;
  const auto tiles = [&](int rows, int columns) {
    return CeilDiv(args.rows, rows) * CeilDiv(shape.columns, columns) * shape.groups;
  };
  const int64_t sms = queue.multiprocessors;
  if (shape.half && !args.gathers() && shape.columns > 64 && tiles(128, 128) >= sms)
    return {128, 128};
  if (shape.columns > 32 && tiles(128, 64) >= sms) return {128, 64};
  Tiling tiling = {64,
                   !args.gathers() && shape.columns > 32 && tiles(64, 64) >= sms * 2 / 3 ? 64 : 32};
  while (queue.has_clusters && tiling.splits < 8 &&
         tiles(64, tiling.columns) * tiling.splits * 2 <= sms * 3 / 2 &&
         shape.chunks() / tiling.splits >= 6) {
    tiling.splits *= 2;
  }
  return tiling;
}

}  // namespace skiff::cuda
