// Imports the operators that sort or search: arg max, top-k, unique, median and their kin.
#include "base/dtype.h"
#include "import/ops/indices.h"

namespace skiff::import {
namespace {

// A scalar is treated as a vector of one.
Expr AtLeastVector(const Expr& x) { return x.rank() == 0 ? x.Flat() : x; }

Expr Deliver(Op& op, const Ranked& ranked) {
  const bool is_scalar = op.Input().rank() == 0;
  op.Set("Indices", is_scalar ? ranked.indices.Reshape({}) : ranked.indices);
  return is_scalar ? ranked.values.Reshape({}) : ranked.values;
}

template <bool kLargest>
Expr ArgBest(Op& op) {
  const Expr x = op.Input();
  const bool keeps = op.Flag("keepdims");
  const DType dtype = op.Type("dtype", DType::kInt64);
  if (op.Flag("flatten") || x.rank() == 0)
    return TopK(x.Flat(), 0, 1, kLargest)
        .indices.Reshape(Shape(keeps ? x.rank() : 0, 1))
        .Cast(dtype);
  const int64_t axis = op.Int("axis");
  const Expr best = TopK(x, axis, 1, kLargest).indices.Cast(dtype);
  return keeps ? best : best.Squeeze(axis);
}

Expr Top(Op& op) {
  const Dim k = op.OneDim("K|k", 1);
  return Deliver(op,
                 TopK(AtLeastVector(op.Input()), op.Int("axis", -1), k, op.Flag("largest", true)));
}

Expr KthValue(Op& op) {
  const int64_t axis = op.Int("axis", -1);
  const Dim k = op.Int("k", 1);
  const Ranked lowest = TopK(AtLeastVector(op.Input()), axis, k, false);
  const auto last = [&](const Expr& x) {
    return op.Flag("keepdim") ? x.Slice(axis, k - 1, 1) : x.At(axis, k - 1);
  };
  return Deliver(op, {last(lowest.values), last(lowest.indices)});
}

// Groups equal neighbours of a vector.
struct Runs {
  Runs(Op& op, const Expr& x) {
    const Dim& size = x.extent(0);
    const Expr previous = x.Pad(0, 1, 0).Slice(0, 0, size);
    const Expr is_first = Not(Equal(x, previous)) | Equal(x.Positions(0), 0);
    starts = TruePlaces(op, is_first);
    of_element = RunningSum(is_first.Cast(DType::kInt64)) - 1;
    lengths = CountEach(of_element, starts.extent(0));
  }

  Expr starts;
  Expr of_element;
  Expr lengths;
};

Expr UniqueInput(Op& op) {
  Check(op.IntList("axis").empty() || op.Input().rank() == 1,
        "unique slices along an axis are not supported");
  return op.Input().Flat();
}

Expr Unique(Op& op) {
  Check(op.Flag("is_sorted", op.is_pir()), "results in the order of appearance are not supported");
  const Ranked sorted = Sort(UniqueInput(op), 0);
  const Runs runs(op, sorted.values);
  const DType dtype = op.Type("dtype", DType::kInt64);
  op.Set("Indices", sorted.indices.Gather(runs.starts).Cast(dtype));
  op.Set("Index", Scatter(runs.of_element, sorted.indices, runs.of_element).Cast(dtype));
  op.Set("Counts", runs.lengths.Cast(dtype));
  return sorted.values.Gather(runs.starts);
}

Expr UniqueConsecutive(Op& op) {
  const Expr x = UniqueInput(op);
  const Runs runs(op, x);
  const DType dtype = op.Type("dtype", DType::kInt64);
  op.Set("Index", runs.of_element.Cast(dtype));
  op.Set("Counts", runs.lengths.Cast(dtype));
  return x.Gather(runs.starts);
}

Expr SearchSorted(Op& op) {
  Expr sorted = op.Input("SortedSequence");
  const Expr values = op.Input("Values").Cast(sorted.dtype()).Unsqueeze(-1);
  if (sorted.rank() > 1) sorted = sorted.Unsqueeze(-2);
  const Expr is_before = Not(op.Flag("right") ? values < sorted : values <= sorted);
  return is_before.Cast(op.Flag("out_int32") ? DType::kInt32 : DType::kInt64).Sum(-1, false);
}

Expr BinCount(Op& op) {
  const Expr x = op.Input().ExpectRank(1).Cast(DType::kInt64);
  const Expr bounds = Concat({x.Pad(0, 1, 0).Reduce(Reduction::kMin, {0}),
                              (x + 1).Pad(0, 1, 0).Reduce(Reduction::kMax, {0})},
                             0);
  const Shape range = op.scope().ReadExtents(bounds);
  op.builder().RequireAtLeast(range[0], 0, "the lowest value");
  const Dim count = ir::Max(range[1], op.OneDim("minlength", 0));
  const Expr weights = op.Optional("Weights");
  if (!weights.defined()) return CountEach(x, count);
  return Scatter(op.Fill({count}, 0, weights.dtype()), x, weights, Combine::kAdd)
      .Cast(weights.dtype() == DType::kFloat32 ? DType::kFloat32 : DType::kFloat64);
}

Expr Median(Op& op) {
  const Expr x = op.Input();
  Axes axes = op.AxisList("axis");
  if (axes.empty()) axes = x.AllAxes();
  Check(axes.size() == 1 || std::ssize(axes) == x.rank(),
        "a median over some of the axes is not supported");
  const Expr line = axes.size() == 1 ? x.MoveAxis(axes[0], -1) : x.Flat();
  const Dim& size = line.extent(-1);
  const Ranked sorted = Sort(line, -1);
  const Shape shape = x.Reduce(Reduction::kMax, axes, op.Flag("keepdim")).shape();
  const Dim lower = ir::FloorDiv(size - 1, 2);
  Expr middle = sorted.values.At(-1, lower);
  if (op.Choice("mode", {"avg", "min"}) == 0) {
    const DType dtype = IsFloat(x.dtype()) ? x.dtype() : DType::kFloat32;
    middle = (middle.Cast(dtype) + sorted.values.At(-1, ir::FloorDiv(size, 2)).Cast(dtype)) / 2;
    Check(!op.Wants("Indices"), "the indices of an averaged median are not supported");
  }
  const Expr last = sorted.values.At(-1, size - 1).Cast(middle.dtype());
  op.Set("Indices", sorted.indices.At(-1, lower).Reshape(shape));
  return Select(IsNan(last), last, middle).Reshape(shape);
}

constexpr Rule kRules[] = {
    {"arg_max", "argmax", "X axis", ArgBest<true>},
    {"arg_min", "argmin", "X axis", ArgBest<false>},
    {"top_k top_k_v2", "topk", "X K > Out Indices", Top},
    {"argsort", "argsort", "X > Out Indices",
     [](Op& op) {
       return Deliver(op,
                      Sort(AtLeastVector(op.Input()), op.Int("axis", -1), op.Flag("descending")));
     }},
    {"kthvalue", "kthvalue", "X > Out Indices", KthValue},
    {"", "median", "X > Out Indices", Median},
    {"unique", "unique", "X > Out Indices Index Counts", Unique},
    {"unique_consecutive", "unique_consecutive", "X > Out Index Counts", UniqueConsecutive},
    {"searchsorted", "searchsorted", "SortedSequence Values", SearchSorted},
    {"bincount", "bincount", "X Weights minlength", BinCount},
};

}  // namespace

Family Ordering() { return {"Sorting and searching", kRules}; }

}  // namespace skiff::import
