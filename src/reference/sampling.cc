#include "reference/sampling.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/check.h"
#include "base/limits.h"

namespace skiff::reference {
namespace {

template <typename AddTaps>
AxisTaps ForEachCell(int64_t in, int64_t out, AddTaps add_taps) {
  Check(in <= INT32_MAX && out <= INT32_MAX, "an image is too large");
  CheckRoomFor(out * sizeof(int32_t));
  AxisTaps axis;
  axis.starts.reserve(out + 1);
  for (int64_t cell = 0; cell < out; ++cell) {
    add_taps(cell, [&](int64_t index, float weight) {
      axis.taps.push_back({static_cast<int32_t>(std::clamp<int64_t>(index, 0, in - 1)), weight});
    });
    axis.EndCell();
  }
  return axis;
}

// This is Keys' cubic convolution kernel.
float CubicWeight(float distance) {
  constexpr float kA = -0.75F;
  if (distance <= 1) return ((kA + 2) * distance - (kA + 3)) * distance * distance + 1;
  return ((kA * distance - 5 * kA) * distance + 8 * kA) * distance - 4 * kA;
}

}  // namespace

void AxisTaps::EndCell() {
  Check(taps.size() <= INT32_MAX, "an image is too large");
  CheckRoomFor(taps.size() * sizeof(Tap));
  starts.push_back(static_cast<int32_t>(taps.size()));
}

AxisTaps TapsOf(const ir::Pool& op, int axis, int64_t in, int64_t out, const ir::Bindings& bind) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  const int64_t pad = bind(op.window.pad_before[axis]);
  const int64_t dilation = op.window.dilation[axis];
  Check(in > 0, "the input is empty");
  std::vector<float> divisors;
  AxisTaps taps = ForEachCell(in, out, [&](int64_t cell, auto add) {
    const int64_t start = cell * op.window.stride[axis] - pad;
    const auto taps_before = [&](int64_t index) {
      return std::clamp<int64_t>(-FloorDiv(start - index, dilation), 0, op.window.size[axis]);
    };
    const int64_t first = taps_before(0);
    const int64_t end = taps_before(in);
    const int64_t divisor =
        op.kind == ir::Pool::Kind::kAverageWithPadding ? taps_before(in + pad) : end - first;
    for (int64_t k = first; k < end; ++k) add(start + k * dilation, 1.0F / divisor);
    if (first == end && op.kind == ir::Pool::Kind::kAverage) add(0, kNan);
    divisors.push_back(first < end ? divisor : op.kind == ir::Pool::Kind::kAverage ? kNan : 1);
  });
  taps.divisors = std::move(divisors);
  return taps;
}

AxisTaps TapsOf(const ir::AdaptivePool&, int, int64_t in, int64_t out, const ir::Bindings&) {
  AxisTaps taps = ForEachCell(in, out, [&](int64_t cell, auto add) {
    const int64_t first = cell * in / out;
    const int64_t end = CeilDiv((cell + 1) * in, out);
    for (int64_t index = first; index < end; ++index) add(index, 1.0F / (end - first));
  });
  for (int64_t cell = 0; cell < out; ++cell)
    taps.divisors.push_back(std::max<int64_t>(1, std::ssize(taps[cell])));
  return taps;
}

// Positions are computed in float, as Paddle does. In double, the nearest filter would pick other
// cells.
AxisTaps TapsOf(const ir::Resize& op, int axis, int64_t in, int64_t out, const ir::Bindings& bind) {
  using Filter = ir::Resize::Filter;
  using Grid = ir::Resize::Grid;
  float ratio = 0;
  if (op.grid == Grid::kCorners) {
    if (out > 1) ratio = static_cast<float>(in - 1) / (out - 1);
  } else if (out > 1 || op.samples_lone_cell) {
    ratio =
        op.scale.empty() ? static_cast<float>(in) / out : static_cast<float>(1 / op.scale[axis]);
  }
  const bool copies = in == out && (in == 1 || ratio == 1 || bind(op.change) == 0);
  return ForEachCell(in, out, [&](int64_t cell, auto add) {
    if (copies) return add(cell, 1);
    float position =
        op.grid == Grid::kHalfPixel ? static_cast<float>(ratio * (cell + 0.5) - 0.5) : ratio * cell;
    if (op.filter == Filter::kNearest)
      return add(static_cast<int64_t>(position + (op.grid == Grid::kCorners ? 0.5 : 0)), 1);
    if (op.filter == Filter::kLinear) position = std::max(position, 0.0F);
    const auto left = static_cast<int64_t>(std::floor(position));
    const float fraction = position - left;
    if (op.filter == Filter::kLinear) {
      add(left, 1 - fraction);
      add(left + 1, fraction);
    } else {
      for (int k = -1; k <= 2; ++k) add(left + k, CubicWeight(std::abs(k - fraction)));
    }
  });
}

int64_t PaddedIndex(ir::Pad::Mode mode, int64_t i, int64_t extent) {
  if (i >= 0 && i < extent) return i;
  switch (mode) {
    case ir::Pad::Mode::kReflect:
      return i < 0 ? -i : 2 * (extent - 1) - i;
    case ir::Pad::Mode::kReplicate:
      return i < 0 ? 0 : extent - 1;
    case ir::Pad::Mode::kCircular:
      return i - FloorDiv(i, extent) * extent;
    case ir::Pad::Mode::kConstant:
      break;
  }
  return -1;
}

AxisTaps TapsOf(const ir::Pad& op, int axis, int64_t in, int64_t out, const ir::Bindings& bind) {
  const int64_t before = bind(op.before[axis + 1]);
  return ForEachCell(in, out, [&](int64_t cell, auto add) {
    if (const int64_t index = PaddedIndex(op.mode, cell - before, in); index >= 0) add(index, 1);
  });
}

}  // namespace skiff::reference
