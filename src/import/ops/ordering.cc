// Imports the operators that sort or search: arg max, top-k, unique, mode and their kin.
#include "base/dtype.h"
#include "import/ops/indices.h"
#include "import/subgraph.h"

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

// Moves the elements one place on along an axis, with a zero in front.
Expr Previous(const Expr& x, int axis) { return x.Pad(axis, 1, 0).Slice(axis, 0, x.extent(axis)); }

// Groups equal neighbours among the rows of a matrix.
struct Runs {
  Runs(Op& op, const Expr& rows) {
    const Expr is_first = Not(Equal(rows, Previous(rows, 0)).Reduce(Reduction::kMin, {1}, false)) |
                          Equal(rows.Iota(rows.extent(0)), 0);
    starts = TruePlaces(op, is_first);
    of_row = RunningSum(is_first.Cast(DType::kInt64)) - 1;
    lengths = CountEach(of_row, starts.extent(0));
  }

  Expr starts;
  Expr of_row;
  Expr lengths;
};

// What is compared to find the unique ones: the slices along an axis, or else the elements.
struct Items {
  explicit Items(const Op& op) : x(op.Input()) {
    if (op.IntList("axis").empty()) x = x.Flat();
    axis = x.Axis(op.Int("axis", 0));
    rows = x.MoveAxis(axis, 0).Merge(1, x.rank());
  }

  Expr x;
  int axis;
  Expr rows;
};

// Sorts by each column in turn, the first one last. The sorts are stable.
Expr LexicalOrder(const Expr& rows) {
  if (rows.extent(1) == 1) return Sort(rows.Flat(), 0).indices;
  return Recur({rows.Iota(rows.extent(0))}, {rows.SwapLastAxes()}, true,
               [](Subgraph&, const std::vector<Expr>& order, const std::vector<Expr>& column) {
                 return std::vector{order[0].Gather(Sort(column[0].Gather(order[0]), 0).indices)};
               })[0];
}

Expr Unique(Op& op) {
  const Items items(op);
  const Expr order = LexicalOrder(items.rows);
  const Runs runs(op, items.rows.Gather(order));
  Expr firsts = order.Gather(runs.starts);
  Expr inverse = Scatter(runs.of_row, order, runs.of_row);
  Expr counts = runs.lengths;
  // Paddle 1 lists them in the order of their appearance.
  if (!op.Flag("is_sorted", op.is_pir())) {
    const Ranked appearance = Sort(firsts, 0);
    firsts = appearance.values;
    inverse = Sort(appearance.indices, 0).indices.Gather(inverse);
    counts = counts.Gather(appearance.indices);
  }
  const DType dtype = op.Type("dtype", DType::kInt64);
  op.Set("Indices", firsts.Cast(dtype));
  op.Set("Index", inverse.Cast(dtype));
  op.Set("Counts|Count", counts.Cast(dtype));
  return items.x.Gather(firsts, items.axis);
}

Expr UniqueConsecutive(Op& op) {
  const Items items(op);
  const Runs runs(op, items.rows);
  const DType dtype = op.Type("dtype", DType::kInt64);
  op.Set("Index", runs.of_row.Cast(dtype));
  op.Set("Counts", runs.lengths.Cast(dtype));
  return items.x.Gather(runs.starts, items.axis);
}

Expr SearchSorted(Op& op) {
  const Expr sorted = AtLeastVector(op.Input("SortedSequence"));
  const Expr values = op.Input("Values");
  const DType dtype = CommonType(sorted.dtype(), values.dtype());
  const Expr lines = sorted.Merge(0, sorted.rank() - 1).Cast(dtype);
  const Expr sought =
      sorted.rank() == 1 ? values.Flat().Unsqueeze(0) : values.Merge(0, values.Axis(-1));
  Expr places =
      lines.Apply(ir::Search{op.Flag("right")}, {sought.Cast(dtype)}).Reshape(values.shape());
  // Paddle puts an infinity of either sign after all the boundaries.
  if (IsFloat(values.dtype())) places = Select(Abs(values) < kInfinity, places, sorted.extent(-1));
  return places.Cast(op.Flag("out_int32") ? DType::kInt32 : DType::kInt64);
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

// Of the values that are most frequent, Paddle takes the lowest, at its last place.
Expr Mode(Op& op) {
  const Ranked sorted = Sort(AtLeastVector(op.Input()), op.Int("axis", -1));
  const int axis = sorted.values.Axis(op.Int("axis", -1));
  const Expr place = sorted.values.Positions(axis);
  const Expr starts =
      Select(Equal(sorted.values, Previous(sorted.values, axis)), place.Like(0), place);
  const Expr best = TopK(place - starts.Apply(ir::Scan{Reduction::kMax, axis}), axis, 1).indices;
  const auto at_best = [&](const Expr& x) {
    return op.Flag("keepdim") ? TakeAlong(x, best, axis) : TakeAlong(x, best, axis).Squeeze(axis);
  };
  return Deliver(op, {at_best(sorted.values), at_best(sorted.indices)});
}

template <bool kLargest>
Expr BestWithIndex(Op& op) {
  const Expr x = op.Flag("flatten") ? op.Input().Flat() : AtLeastVector(op.Input());
  const int64_t axis = op.Int("dim");
  const Ranked best = TopK(x, axis, 1, kLargest);
  return Deliver(op, op.Flag("keepdim")
                         ? best
                         : Ranked{best.values.Squeeze(axis), best.indices.Squeeze(axis)});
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
    {"mode", "mode", "X > Out Indices", Mode},
    {"", "max_with_index", "X dim > Out Indices", BestWithIndex<true>},
    {"", "min_with_index", "X dim > Out Indices", BestWithIndex<false>},
    {"unique", "unique", "X > Out Indices Index Counts", Unique},
    {"unique_consecutive", "unique_consecutive", "X > Out Index Counts", UniqueConsecutive},
    {"searchsorted", "searchsorted", "SortedSequence Values", SearchSorted},
    {"bincount", "bincount", "X Weights minlength", BinCount},
};

}  // namespace

Family Ordering() { return {"Sorting and searching", kRules}; }

}  // namespace skiff::import
