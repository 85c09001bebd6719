// Imports variances, histograms and the reductions that skip NaN.
#include "base/dtype.h"
#include "import/ops/indices.h"

namespace skiff::import {
namespace {

Axes ListedOrAllAxes(const Op& op, const Expr& x) {
  const Axes axes = op.AxisList("axis");
  return axes.empty() || x.rank() == 0 ? x.AllAxes() : axes;
}

Expr Variance(Op& op) {
  const Expr x = op.Input();
  const Axes axes = ListedOrAllAxes(op, x);
  const Expr deviations = x - x.Reduce(Reduction::kMean, axes);
  Dim count = 1;
  for (int axis : axes) count = count * x.extent(axis);
  const double correction = op.Float("correction", op.Flag("unbiased") ? 1 : 0);
  return (deviations * deviations).Reduce(Reduction::kSum, axes, op.Flag("keepdim")) /
         Max(x.Like(count) - correction, 0);
}

Expr NanSum(Op& op) {
  const Expr x = op.Input();
  return Select(Equal(x, x), x, 0)
      .Cast(
          op.Type("dtype", IsFloat(x.dtype()) ? x.dtype() : op.DeclaredType("Out", DType::kInt64)))
      .Reduce(Reduction::kSum, ListedOrAllAxes(op, x), op.Flag("keepdim"));
}

// Moves the axes to the end, and merges them into one.
Expr AsLines(const Expr& x, const Axes& axes) {
  Axes order = x.AllAxes();
  const auto merged = std::ranges::stable_partition(order, [&](int axis) {
    return std::ranges::none_of(axes, [&](int listed) { return x.Axis(listed) == axis; });
  });
  return x.Transpose(order).Merge(static_cast<int>(merged.begin() - order.begin()), x.rank());
}

template <bool kSkipsNan>
Expr Median(Op& op) {
  const Expr x = op.Input();
  const Axes axes = ListedOrAllAxes(op, x);
  const Shape shape = x.Reduce(Reduction::kMax, axes, op.Flag("keepdim")).shape();
  // Sorting puts the NaNs last, so a line's median is NaN if it is taken from among them.
  const Ranked sorted = Sort(AsLines(x, axes), -1);
  const Dim& size = sorted.values.extent(-1);
  const Expr count = Equal(sorted.values, sorted.values).Cast(DType::kInt64).Sum(-1);
  const Expr has_median = kSkipsNan ? count > 0 : Equal(count, size);
  const Expr lower = Select(has_median, (count - 1) / 2, count);
  const Expr upper = Select(has_median, count / 2, count);
  const auto index_at = [&](const Expr& place) {
    const Expr index = TakeAlong(sorted.indices, place, -1);
    return kSkipsNan ? Select(has_median, index, -1) : index;
  };
  const Expr low = TakeAlong(sorted.values, lower, -1);
  // Paddle 2 always averages.
  if (op.Choice("mode", {"avg", "min"}) == 1) {
    op.Set("MedianIndex", index_at(lower).Reshape(shape));
    return low.Reshape(shape);
  }
  op.Set("MedianIndex", Concat({index_at(lower), index_at(upper)}, -1).Reshape(Join({shape, {2}})));
  const DType dtype = IsFloat(x.dtype()) ? x.dtype() : DType::kFloat32;
  const Expr mean = (low.Cast(dtype) + TakeAlong(sorted.values, upper, -1).Cast(dtype)) / 2;
  // Adding a lone middle value to itself could overflow.
  return Select(Equal(lower, upper), low.Cast(dtype), mean).Reshape(shape);
}

// The last bin includes its upper edge. If the range is not given, it is that of the elements.
Expr Histogram(Op& op) {
  const Expr given = op.Input().Flat();
  const Expr x = IsFloat(given.dtype()) ? given : given.Cast(DType::kFloat64);
  const Dim bins = op.Int("bins", 100);
  Expr low = op.Scalar("min", x.dtype(), 0);
  Expr high = op.Scalar("max", x.dtype(), 0);
  if (op.Float("min", 0) == op.Float("max", 0)) {
    low = x.Reduce(Reduction::kMin, {0});
    high = x.Reduce(Reduction::kMax, {0});
    const Expr margin = Equal(low, high).Cast(x.dtype());
    low = low - margin;
    high = high + margin;
  }
  const Expr bin = Min(((x - low) * bins / (high - low)).Cast(DType::kInt64), bins - 1);
  const Expr places = Select((x >= low) & (x <= high), bin, bins);
  Expr counts = CountEach(places, bins + 1);
  if (op.Has("Weight")) {
    counts = Scatter(op.Fill({bins + 1}, 0, DType::kFloat32), places, op.Input("Weight").Flat(),
                     Combine::kAdd);
  }
  counts = counts.Slice(0, 0, bins);
  if (!op.Flag("density")) return counts;
  counts = counts.Cast(DType::kFloat32);
  return counts / (counts.Sum(0) * ((high - low) / bins).Cast(DType::kFloat32));
}

// Scales each slice along an axis down to a largest norm.
Expr Renormalize(Op& op) {
  const Expr x = op.Input();
  Axes others = x.AllAxes();
  std::erase(others, x.Axis(op.Int("axis")));
  const double p = op.Float("p");
  const double limit = op.Float("max_norm");
  const Expr norm = Pow(Pow(Abs(x), p).Reduce(Reduction::kSum, others), 1 / p);
  return x * Select(norm > limit, limit / norm, 1);
}

// Sums x over the axes along which the target would be broadcast to it.
Expr ReduceAs(Op& op) {
  const Expr target = op.Input("Target");
  Expr x = op.Input();
  if (!IsFloat(x.dtype())) x = x.Cast(op.DeclaredType("Out", DType::kInt64));
  const Expr aligned = target.AlignedAt(x.rank() - target.rank(), x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (aligned.extent(axis) == x.extent(axis)) continue;
    const Expr places = Min(x.Iota(x.extent(axis)), aligned.extent(axis) - 1);
    op.builder().Require(aligned.extent(axis), ir::Requirement::Relation::kEqualOrOne,
                         x.extent(axis), "an extent of the target");
    x = Scatter(op.Fill(x.ShapeWith(axis, aligned.extent(axis)), 0, x.dtype()), places, x,
                Combine::kAdd, axis);
  }
  return x.Reshape(target.shape());
}

constexpr Rule kRules[] = {
    {"", "var", "X", Variance},
    {"", "std", "X", [](Op& op) { return Sqrt(Variance(op)); }},
    {"", "nansum", "X", NanSum},
    {"", "median", "X > Out MedianIndex", Median<false>},
    {"nanmedian", "nanmedian", "X > Out MedianIndex", Median<true>},
    {"histogram", "histogram", "X Weight", Histogram},
    {"renorm", "renorm", "X", Renormalize},
    {"", "reduce_as", "X Target", ReduceAs},
};

}  // namespace

Family Statistics() { return {"Statistics", kRules}; }

}  // namespace skiff::import
