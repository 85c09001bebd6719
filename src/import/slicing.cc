#include <algorithm>

#include "import/op.h"

namespace skiff::import {
namespace {

// Paddle writes an open end as this, or as something larger.
constexpr int64_t kOpenEnd = 1'000'000'000;

struct Range {
  Dim start;
  Dim count;
};

Dim FromEndIfNegative(const Dim& index, const Dim& extent) {
  return ir::IfNegative(index, index + extent, index);
}

// As Python's start:end:step.
Range Resolve(const Dim& extent, const Dim& start, const Dim& end, int64_t step) {
  Check(step != 0 && step > -kOpenEnd && step < kOpenEnd, "the step is {}", step);
  const Dim lowest = step > 0 ? 0 : -1;
  const Dim highest = step > 0 ? extent : extent - 1;
  // Each bound is clamped only on the side that the count depends on, to keep the formula simple.
  const auto place = [&](const Dim& bound, bool is_lower) {
    if (bound.is_constant() && bound.value() >= kOpenEnd) return highest;
    if (bound.is_constant() && bound.value() <= -kOpenEnd) return lowest;
    const Dim index = FromEndIfNegative(bound, extent);
    if (is_lower) return bound.IsNonNegative() ? index : ir::Max(index, lowest);
    return ir::Min(index, highest);
  };
  const Dim first = place(start, step > 0);
  const Dim stop = place(end, step < 0);
  return {first, ir::CeilDiv(ir::Max(step > 0 ? stop - first : first - stop, 0), std::abs(step))};
}

Expr Slice(Op& op) {
  Expr x = op.Input("Input");
  const Axes axes = op.AxisList("axes");
  const Shape starts = op.Dims("StartsTensor|StartsTensorList|starts");
  const Shape ends = op.Dims("EndsTensor|EndsTensorList|ends");
  const Ints steps = op.IntList("StridesTensor|StridesTensorList|strides", Ints(axes.size(), 1));
  Check(starts.size() == axes.size() && ends.size() == axes.size() && steps.size() == axes.size(),
        "each axis must have one start, end and step");
  Axes dropped = op.AxisList("decrease_axis");
  for (int& axis : dropped) axis = x.Axis(axis);
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim& extent = x.extent(axes[i]);
    const Range range = std::ranges::count(dropped, x.Axis(axes[i])) > 0
                            ? Range{FromEndIfNegative(starts[i], extent), 1}
                            : Resolve(extent, starts[i], ends[i], steps[i]);
    x = x.Slice(axes[i], range.start, range.count, range.count == 1 ? 1 : steps[i]);
  }
  std::ranges::sort(dropped, std::greater());
  for (int axis : dropped) x = x.Squeeze(axis);
  return x;
}

constexpr Rule kRules[] = {
    {"slice strided_slice", "slice strided_slice", "Input starts ends strides", Slice},
};

}  // namespace

Family Slicing() { return {"Slices", kRules}; }

}  // namespace skiff::import
