#include "base/dtype.h"
#include "import/op.h"

namespace skiff::import {
namespace {

Axes ReducedAxes(Op& op, const Expr& x) {
  const Axes axes = op.AxisList("AxisTensor|AxisTensorList|dim|axis");
  return axes.empty() || x.rank() == 0 || op.Flag("reduce_all") ? x.AllAxes() : axes;
}

template <Reduction kKind>
Expr Reduce(Op& op) {
  const Expr x = op.Input();
  return x.Reduce(kKind, ReducedAxes(op, x), op.Flag("keep_dim|keepdim"));
}

Expr CumulativeSum(Op& op) {
  Expr x = op.Input();
  if (op.Flag("flatten") || x.rank() == 0) x = x.Flat();
  const int axis = x.Axis(op.Int("axis", -1));
  const bool reverse = op.Flag("reverse");
  if (reverse) x = x.Reverse(axis);
  if (op.Flag("exclusive")) x = x.Pad(axis, 1, 0).Slice(axis, 0, x.extent(axis));
  x = x.Apply(ir::Scan{Reduction::kSum, axis});
  return reverse ? x.Reverse(axis) : x;
}

constexpr Rule kRules[] = {
    {"reduce_mean", "mean", "X axis", Reduce<Reduction::kMean>},
    {"cumsum", "cumsum", "X axis", CumulativeSum},
};

}  // namespace

Family Reductions() { return {"Reductions", kRules}; }

}  // namespace skiff::import
