// Imports reductions, norms and cumulative scans.
#include <cmath>

#include "base/dtype.h"
#include "import/ops/indices.h"
#include "import/subgraph.h"

namespace skiff::import {
namespace {

Axes ReducedAxes(Op& op, const Expr& x) {
  const Axes axes = op.AxisList("AxisTensor|AxisTensorList|dim|axis");
  return axes.empty() || x.rank() == 0 || op.Flag("reduce_all|asvector") ? x.AllAxes() : axes;
}

Expr Reduced(Op& op, const Expr& x, Reduction kind) {
  return x.Reduce(kind, ReducedAxes(op, x), op.Flag("keep_dim|keepdim"));
}

Expr Whole(const Expr& x, Reduction kind) { return x.Reduce(kind, x.AllAxes(), false); }

template <Reduction kKind>
Expr Reduce(Op& op) {
  return Reduced(op, op.Input(), kKind);
}

template <Reduction kKind>
Expr ReduceTruth(Op& op) {
  return Reduced(op, op.Input().Cast(DType::kBool), kKind);
}

// Whether narrow integers are summed as int64 depends on the release, and the program says which.
Expr Summands(Op& op) {
  const Expr x = op.Input();
  return x.Cast(op.Type("out_dtype|dtype",
                        IsFloat(x.dtype()) ? x.dtype() : op.DeclaredType("Out", DType::kInt64)));
}

// Returns the maximum to subtract before exponentiating, or 0 where it is infinite and would give
// NaN.
Expr Peak(const Expr& x, const Axes& axes) {
  const Expr top = x.Reduce(Reduction::kMax, axes);
  return Select(Abs(top) < kInfinity, top, 0);
}

Expr LogSumExp(Op& op) {
  const Expr x = op.Input();
  const Expr peak = Peak(x, ReducedAxes(op, x));
  const Expr total = Reduced(op, Exp(x - peak), Reduction::kSum);
  return Log(total) + peak.Reshape(total.shape());
}

template <typename Fold>
Expr VectorNorm(const Expr& x, double p, Fold fold) {
  if (p == 0) return fold(Not(Equal(x, 0)).Cast(x.dtype()), Reduction::kSum);
  if (std::isinf(p)) return fold(Abs(x), p > 0 ? Reduction::kMax : Reduction::kMin);
  if (p == 1) return fold(Abs(x), Reduction::kSum);
  if (p == 2) return Sqrt(fold(x * x, Reduction::kSum));
  return Pow(fold(Pow(Abs(x), p), Reduction::kSum), 1 / p);
}

Expr Norm(Op& op) {
  return VectorNorm(op.Input(), op.Float("porder", 2), std::bind_front(Reduced, std::ref(op)));
}

Expr Accumulate(Op& op, Expr x, Reduction kind) {
  const bool is_scalar = x.rank() == 0 && !op.Flag("flatten");
  if (op.Flag("flatten") || x.rank() == 0) x = x.Flat();
  const int axis = x.Axis(op.Int("axis|dim", -1));
  const bool reverse = op.Flag("reverse");
  if (reverse) x = x.Reverse(axis);
  if (op.Flag("exclusive"))
    x = x.Pad(axis, 1, 0, kind == Reduction::kProduct ? 1 : 0).Slice(axis, 0, x.extent(axis));
  x = x.Apply(ir::Scan{kind, axis});
  return is_scalar ? x.Reshape({}) : reverse ? x.Reverse(axis) : x;
}

// No one shift suits a whole axis, whose early terms may be far below its maximum. So the terms are
// added one at a time.
Expr LogCumulativeSumExp(Op& op) {
  const Expr input = op.Input();
  const bool flattens = op.Flag("flatten");
  const bool reverse = op.Flag("reverse");
  const bool is_exclusive = op.Flag("exclusive");
  const Expr x = flattens || input.rank() == 0 ? input.Flat() : input;
  const int axis = x.Axis(op.Int("axis", -1));
  const Expr terms = x.MoveAxis(axis, 0).Cast(DType::kFloat64);
  const auto add = [&](Subgraph&, const std::vector<Expr>& sums, const std::vector<Expr>& items) {
    const Expr gap = Select(Equal(sums[0], items[0]), sums[0].Like(0), Abs(sums[0] - items[0]));
    const Expr sum = Max(sums[0], items[0]) + Exp(-gap).Apply(Fn::kLog1p);
    return std::vector{sum, is_exclusive ? sums[0] : sum};
  };
  const Expr nothing = op.Fill(terms.Extents(1, terms.rank()), -kInfinity, terms.dtype());
  const Expr y = Recur({nothing}, {terms}, reverse, add)[1].Cast(x.dtype()).MoveAxis(0, axis);
  return flattens ? y : y.Reshape(input.shape());
}

template <Reduction kKind>
Expr RunningBest(Op& op) {
  const Expr x = op.Input("x");
  const int axis = x.Axis(op.Int("axis", -1));
  const Expr best = x.Apply(ir::Scan{kKind, axis});
  const Expr places = Select(Equal(x, best) | IsNan(x), x.Positions(axis), 0);
  op.Set("indices",
         places.Apply(ir::Scan{Reduction::kMax, axis}).Cast(op.Type("dtype", DType::kInt64)));
  return best;
}

Expr Trace(Op& op) {
  return Diagonal(op.Input("Input"), op.Int("axis1|dim1", 0), op.Int("axis2|dim2", 1),
                  op.Int("offset", 0))
      .Sum(-1, false);
}

constexpr Rule kRules[] = {
    {"reduce_sum", "sum", "X axis",
     [](Op& op) { return Reduced(op, Summands(op), Reduction::kSum); }},
    {"reduce_mean", "mean", "X axis", Reduce<Reduction::kMean>},
    {"reduce_prod", "prod", "X axis", Reduce<Reduction::kProduct>},
    {"reduce_max reduce_amax", "max amax", "X axis", Reduce<Reduction::kMax>},
    {"reduce_min reduce_amin", "min amin", "X axis", Reduce<Reduction::kMin>},
    {"reduce_all", "all", "X", ReduceTruth<Reduction::kMin>},
    {"reduce_any", "any", "X", ReduceTruth<Reduction::kMax>},
    {"mean", "mean_all", "X", [](Op& op) { return Whole(op.Input(), Reduction::kMean); }},
    {"logsumexp", "logsumexp", "X", LogSumExp},
    {"p_norm frobenius_norm", "p_norm frobenius_norm", "X axis", Norm},
    {"dist", "dist", "X Y",
     [](Op& op) { return VectorNorm(op.Input() - op.Input("Y"), op.Float("p", 2), Whole); }},
    {"trace", "trace", "Input", Trace},
    {"cumsum", "cumsum", "X axis",
     [](Op& op) { return Accumulate(op, Summands(op), Reduction::kSum); }},
    {"cumprod", "cumprod", "X",
     [](Op& op) { return Accumulate(op, op.Input(), Reduction::kProduct); }},
    {"logcumsumexp", "logcumsumexp", "X", LogCumulativeSumExp},
    {"cummax", "cummax", "x > out indices", RunningBest<Reduction::kMax>},
    {"cummin", "cummin", "x > out indices", RunningBest<Reduction::kMin>},
};

}  // namespace

Family Reductions() { return {"Reductions", kRules}; }

}  // namespace skiff::import
