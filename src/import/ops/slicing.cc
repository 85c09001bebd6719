// Imports the operators that read or write slices of a tensor.
#include <algorithm>
#include <span>

#include "import/ops/indices.h"
#include "import/ops/releases.h"

namespace skiff::import {
namespace {

// Paddle writes an open end as this, or as something larger.
constexpr int64_t kOpenEnd = 1'000'000'000;

// A range is what a slice selects along one axis.
struct Range {
  int axis = 0;
  Dim start;
  Dim count = 1;
  int64_t step = 1;
  // If this is defined, it is one index that depends on data, and replaces `start`. Reading a
  // loop's counter as an extent would have the body planned again in each iteration.
  Expr index;

  Expr Indices(const Expr& x) const {
    return index.defined() ? index.Flat()
                           : Affine(x.Iota(count), static_cast<double>(step)) + start;
  }
  Expr Of(const Expr& x) const {
    return index.defined() ? x.Gather(Indices(x), axis)
                           : x.Slice(axis, start, count, count == 1 ? 1 : step);
  }
};

Dim FromEndIfNegative(const Dim& index, const Dim& extent) {
  return ir::IfNegative(index, index + extent, index);
}

// Resolves start:end:step.
Range Resolve(const Op& op, const Expr& x, int axis, const Dim& start, const Dim& end,
              int64_t step) {
  Check(step != 0 && step > -kOpenEnd && step < kOpenEnd, "the step is {}", step);
  const Dim& extent = x.extent(axis);
  const Dim lowest = step > 0 ? 0 : -1;
  const Dim highest = step > 0 ? extent : extent - 1;
  // Each bound is clamped only on the side that the count depends on, to keep the formula simple.
  const auto place = [&](const Dim& bound, bool is_lower) {
    if (bound.is_constant() && bound.value() >= kOpenEnd) return Dim(highest);
    if (bound.is_constant() && bound.value() <= -kOpenEnd) return Dim(lowest);
    const Dim index = FromEndIfNegative(bound, extent);
    if (is_lower) return bound.IsNonNegative() ? index : ir::Max(index, lowest);
    return ir::Min(index, highest);
  };
  const Dim first = place(start, step > 0);
  Dim stop = place(end, step < 0);
  if (step < 0 && !SlicesAsPython(op)) {
    // Only an end of -1 lets such a slice read the first element.
    if (op.type() == "strided_slice") stop = ir::Max(stop, 0);
    stop = ir::IfNegative(end, ir::IfNegative(end + 1, stop, lowest), stop);
  }
  return {axis, first,
          ir::CeilDiv(ir::Max(step > 0 ? stop - first : first - stop, 0), std::abs(step)), step};
}

// Returns each bound as a tensor of its own, so that only those that are needed as extents are
// read.
std::vector<Expr> Bounds(Op& op, Op::Name name) {
  std::vector<Expr> lists = op.Inputs(name);
  if (lists.empty()) lists.push_back(op.Extents(op.Dims(name)));
  std::vector<Expr> bounds;
  for (const Expr& list : lists) {
    for (const Expr& part : JoinedParts(op.WithStaticShape(list))) {
      const int64_t count = part.size().value();
      const Shape known = IsKnownFromShapes(part) ? op.scope().ReadExtents(part) : Shape();
      for (int64_t i = 0; i < count; ++i)
        bounds.push_back(known.empty() ? part.Flat().Slice(0, i, 1) : op.Extents({known[i]}));
    }
  }
  return bounds;
}

struct Selection {
  std::vector<Range> ranges;
  Axes dropped;  // These are in descending order.

  Expr Of(Expr x) const {
    for (const Range& range : ranges) x = range.Of(x);
    return x;
  }
};

Selection ReadSelection(Op& op, const Expr& x) {
  const Axes axes = op.AxisList("axes");
  const std::vector<Expr> starts = Bounds(op, "StartsTensor|StartsTensorList|starts");
  const std::vector<Expr> ends = Bounds(op, "EndsTensor|EndsTensorList|ends");
  const Ints steps = op.IntList("StridesTensor|StridesTensorList|StepsTensorList|strides|steps",
                                Ints(axes.size(), 1));
  Check(starts.size() == axes.size() && ends.size() == axes.size() && steps.size() == axes.size(),
        "each axis must have one start, end and step");
  Selection selection{{}, op.AxisList("decrease_axis|decrease_axes")};
  for (int& axis : selection.dropped) axis = x.Axis(axis);
  std::ranges::sort(selection.dropped, std::greater());
  const auto read = [&](const Expr& bound) { return op.scope().ReadExtents(bound)[0]; };
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = x.Axis(axes[i]);
    if (std::ranges::count(selection.dropped, axis) == 0) {
      const Dim start = read(starts[i]);
      selection.ranges.push_back(Resolve(op, x, axis, start, read(ends[i]), steps[i]));
    } else if (IsKnownFromShapes(starts[i])) {
      selection.ranges.push_back({axis, FromEndIfNegative(read(starts[i]), x.extent(axis))});
    } else {
      selection.ranges.push_back({.axis = axis, .index = starts[i]});
    }
  }
  return selection;
}

Expr Slice(Op& op) {
  if (op.IsArray("Input")) return SliceArray(op);
  const Expr x = op.Input("Input");
  const Selection selection = ReadSelection(op, x);
  Expr y = selection.Of(x);
  for (int axis : selection.dropped) y = y.Squeeze(axis);
  return y;
}

// `values` have the shape of the selection.
Expr Replace(const Expr& x, std::span<const Range> ranges, const Expr& values) {
  if (ranges.empty()) return values;
  const Range& range = ranges[0];
  return Scatter(x, range.Indices(x), Replace(range.Of(x), ranges.subspan(1), values),
                 Combine::kAssign, range.axis);
}

Expr SetValue(Op& op) {
  const Expr x = op.Input("Input");
  const Selection selection = ReadSelection(op, x);
  const Expr selected = selection.Of(x);
  const Axes inserted = op.AxisList("none_axes");
  Shape target;
  for (int axis = 0; axis <= x.rank(); ++axis) {
    for (int place : inserted) {
      if (std::min(place, x.rank()) == axis) target.emplace_back(1);
    }
    if (axis < x.rank() && std::ranges::count(selection.dropped, axis) == 0)
      target.push_back(selected.extent(axis));
  }
  Expr values =
      op.Has("ValueTensor") ? op.Input("ValueTensor").Cast(x.dtype()) : op.ListedValues(x.dtype());
  while (values.rank() > std::ssize(target)) values = values.Squeeze(0);
  return Replace(x, selection.ranges, values.Expand(target).Reshape(selected.shape()));
}

Expr Crop(Op& op) {
  Expr x = op.Input();
  const Shape shape = op.Has("Y") ? op.Input("Y").shape() : op.Dims("ShapeTensor|Shape|shape");
  Shape offsets = op.Dims("OffsetsTensor|Offsets|offsets");
  if (offsets.empty()) offsets.resize(x.rank());
  Check(std::ssize(shape) == x.rank() && offsets.size() == shape.size(),
        "each axis must have an extent and an offset");
  for (int axis = 0; axis < x.rank(); ++axis)
    x = x.Slice(axis, offsets[axis],
                ir::IfNegative(shape[axis], x.extent(axis) - offsets[axis], shape[axis]));
  return x;
}

Expr Flip(Op& op) {
  Expr x = op.Input();
  for (int axis : op.AxisList("axis|dims")) x = x.Reverse(axis);
  return x;
}

Expr Roll(Op& op) {
  const Expr x = op.Input();
  const Shape shifts = op.Dims("ShiftsTensor|shifts");
  Axes axes = op.AxisList("axis|dims");
  Expr y = axes.empty() ? x.Flat() : x;
  if (axes.empty()) axes = {0};
  Check(shifts.size() == axes.size(), "each axis must have one shift");
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim extent = y.extent(axes[i]);
    if (extent == 0) continue;
    const Dim wrapped =
        ir::IfNegative(extent - 1, 0, shifts[i] - ir::FloorDiv(shifts[i], extent) * extent);
    y = Concat({y.Slice(axes[i], extent - wrapped, wrapped), y.Slice(axes[i], 0, extent - wrapped)},
               axes[i]);
  }
  return y.Reshape(x.shape());
}

constexpr Rule kRules[] = {
    {"slice strided_slice", "slice strided_slice", "Input starts ends strides", Slice},
    {"set_value", "set_value", "Input starts ends steps", SetValue},
    {"", "set_value_with_tensor", "Input ValueTensor starts ends steps", SetValue},
    {"crop_tensor crop", "crop", "X Shape Offsets", Crop},
    {"flip reverse", "flip", "X", Flip},
    {"roll", "roll", "X shifts", Roll},
    {"diagonal", "diagonal", "Input",
     [](Op& op) {
       return Diagonal(op.Input("Input"), op.Int("axis1", 0), op.Int("axis2", 1),
                       op.Int("offset", 0));
     }},
};

}  // namespace

Family Slicing() { return {"Slices", kRules}; }

}  // namespace skiff::import
