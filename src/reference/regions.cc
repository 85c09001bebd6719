// The reference kernel for RoIAlign and RoIPool.
#include "reference/regions.h"

#include <algorithm>
#include <cmath>

#include "base/dtype.h"
#include "base/limits.h"
#include "reference/kernels.h"

namespace skiff::reference {
namespace {

using Kind = ir::RegionPool::Kind;

// A larger coordinate cannot belong to a real box, and sampling it would take too long.
constexpr float kMaxCoordinate = 1 << 20;

AxisTaps CellsOfBins(float low, float high, int64_t bins, int64_t extent) {
  const auto first = static_cast<int64_t>(std::round(low));
  const float size =
      static_cast<float>(std::max<int64_t>(static_cast<int64_t>(std::round(high)) - first + 1, 1)) /
      bins;
  AxisTaps axis;
  for (int64_t bin = 0; bin < bins; ++bin) {
    const int64_t begin =
        std::max<int64_t>(first + static_cast<int64_t>(std::floor(bin * size)), 0);
    const int64_t end = std::min(first + static_cast<int64_t>(std::ceil((bin + 1) * size)), extent);
    for (int64_t cell = begin; cell < end; ++cell)
      axis.taps.push_back({static_cast<int32_t>(cell), 1});
    axis.EndCell();
  }
  return axis;
}

// Bilinear sampling is separable, so each axis has its own taps.
AxisTaps SamplesOfBins(const ir::RegionPool& op, float low, float high, int64_t bins,
                       int64_t extent) {
  const bool centred = op.kind == Kind::kAlignCentred;
  const float start = centred ? low - 0.5F : low;
  const float size = (centred ? high - low : std::max(high - low, 1.0F)) / bins;
  const int64_t samples = op.samples > 0 ? op.samples : static_cast<int64_t>(std::ceil(size));
  const auto last = static_cast<int32_t>(extent - 1);
  AxisTaps axis;
  for (int64_t bin = 0; bin < bins; ++bin) {
    for (int64_t i = 0; i < samples; ++i) {
      float position = start + size * (bin + (i + 0.5F) / samples);
      if (position < -1 || position > extent) continue;
      position = std::clamp<float>(position, 0, last);
      const auto left = std::min(static_cast<int32_t>(position), last);
      axis.taps.push_back({left, (1 - (position - left)) / samples});
      axis.taps.push_back({std::min(left + 1, last), (position - left) / samples});
    }
    axis.EndCell();
  }
  return axis;
}

void PoolBin(const float* image, int64_t width, int64_t channels, std::span<const Tap> rows,
             std::span<const Tap> columns, bool max, float* __restrict out) {
  const bool is_empty = rows.empty() || columns.empty();
  std::fill_n(out, channels, max && !is_empty ? std::numeric_limits<float>::lowest() : 0);
  for (const Tap& row : rows) {
    CheckDeadline();
    for (const Tap& column : columns) {
      const float* cell = image + (row.index * width + column.index) * channels;
      const float weight = row.weight * column.weight;
      for (int64_t c = 0; c < channels; ++c)
        out[c] = max ? std::max(out[c], cell[c]) : out[c] + weight * cell[c];
    }
  }
}

}  // namespace

RegionTaps TapsOf(const ir::RegionPool& op, const Ints& shape, int64_t image, const float* box) {
  Check(shape[1] <= INT32_MAX && shape[2] <= INT32_MAX, "an image is too large");
  Check(image >= 0 && image < shape[0], "a box belongs to image {} of {}", image, shape[0]);
  const auto taps = [&](int coordinate, int64_t bins, int64_t extent) {
    const float low = box[coordinate] * op.scale;
    const float high = box[coordinate + 2] * op.scale;
    Check(std::abs(low) <= kMaxCoordinate && std::abs(high) <= kMaxCoordinate,
          "a box reaches from {} to {}", low, high);
    return op.kind == Kind::kMax ? CellsOfBins(low, high, bins, extent)
                                 : SamplesOfBins(op, low, high, bins, extent);
  };
  return {taps(1, op.height, shape[1]), taps(0, op.width, shape[2])};
}

void Run(const ir::RegionPool& op, const Call& call) {
  const Ints& shape = call.in[0].shape();
  float* out = call.out[0].data<float>();
  for (int64_t region = 0; region < call.in[2].size(); ++region) {
    CheckDeadline();
    const int64_t image = call.in[2].data<int64_t>()[region];
    const auto [rows, columns] = TapsOf(op, shape, image, call.in[1].data<float>() + 4 * region);
    const float* pixels = call.in[0].data<float>() + image * shape[1] * shape[2] * shape[3];
    for (int64_t y = 0; y < op.height; ++y) {
      for (int64_t x = 0; x < op.width; ++x, out += shape[3])
        PoolBin(pixels, shape[2], shape[3], rows[y], columns[x], op.kind == Kind::kMax, out);
    }
  }
}

}  // namespace skiff::reference
