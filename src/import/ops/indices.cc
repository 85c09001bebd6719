#include "import/ops/indices.h"

namespace skiff::import {

Expr CheckedIndices(const Expr& indices, const Dim& extent) {
  return indices.Iota(extent).Gather(indices);
}

Expr FlatPlaces(const Expr& x, const Expr& indices, int64_t axis) {
  indices.ExpectRank(x.rank());
  const Shape strides = DenseStrides(x.shape());
  Expr base = indices.Like(0).Cast(DType::kInt64);
  for (int other = 0; other < x.rank(); ++other) {
    if (other == x.Axis(axis) || x.extent(other) == 1) continue;
    x.builder().RequireAtLeast(x.extent(other), indices.extent(other),
                               "an extent of the indexed tensor");
    base = base + indices.Positions(other) * strides[other];
  }
  return CheckedIndices(indices, x.extent(axis)) * strides[x.Axis(axis)] + base;
}

Expr Scatter(const Expr& x, const Expr& indices, const Expr& updates, Combine combine,
             int64_t axis) {
  const int at = x.Axis(axis);
  const Expr spread = updates.Cast(x.dtype()).Expand(
      Join({x.Extents(0, at), indices.shape(), x.Extents(at + 1, x.rank())}));
  return x.Apply(ir::Scatter{at, combine}, {indices.Flat(), spread.Merge(at, at + indices.rank())});
}

Expr CountEach(const Expr& ids, const Dim& count) {
  const Expr wide = ids.Cast(DType::kInt64);
  return Scatter(wide.Like(0).Expand({count}), wide, wide.Like(1), Combine::kAdd);
}

Expr TruePlaces(const Op& op, const Expr& mask) {
  const Expr flags = mask.Flat().Cast(DType::kBool);
  const Expr ones = flags.Cast(DType::kInt64);
  const Dim count = op.scope().ReadExtents(ones.Sum(0), true)[0];
  // The false elements all go to a place in front, which is then dropped.
  const Expr targets = Select(flags, RunningSum(ones), op.Fill({1}, 0, DType::kInt64));
  const Expr places = Scatter(op.Fill({count + 1}, 0, DType::kInt64), targets, flags.Positions(0));
  return places.Slice(0, 1, count);
}

void RequireAll(const Op& op, const Expr& mask, std::string_view subject) {
  const Expr failures = Not(mask).Flat().Cast(DType::kInt64).Sum(0);
  op.builder().RequireEqual(op.scope().ReadExtents(failures, true)[0], 0, subject);
}

Ranked TopK(const Expr& x, int64_t axis, const Dim& k, bool largest) {
  const std::vector<Expr> results = x.ApplyAll(ir::TopK{x.Axis(axis), k, largest});
  return {results[0], results[1]};
}

Expr OffsetsOf(const Expr& lengths) {
  return RunningSum(lengths.Flat().Cast(DType::kInt64)).Pad(0, 1, 0);
}

Expr LengthsOf(const Expr& offsets) {
  const Dim count = offsets.extent(0) - 1;
  return offsets.Slice(0, 1, count) - offsets.Slice(0, 0, count);
}

Expr SequenceOfEachRow(const Expr& offsets, const Dim& rows) {
  return RunningSum(CountEach(offsets, rows + 1)).Slice(0, 0, rows) - 1;
}

Expr Diagonal(const Expr& x, int64_t first, int64_t second, int64_t offset) {
  const int row_axis = x.Axis(first);
  const int column_axis = x.Axis(second);
  Check(row_axis != column_axis, "the two axes are the same");
  const Dim row = ir::Max(-Dim(offset), 0);
  const Dim column = ir::Max(offset, 0);
  const Dim& width = x.extent(second);
  const Dim count = ir::Max(ir::Min(x.extent(first) - row, width - column), 0);
  const Expr planes = x.MoveAxis(row_axis, -1).MoveAxis(column_axis - (column_axis > row_axis), -1);
  return planes.Merge(x.rank() - 2, x.rank())
      .Gather(x.Iota(count) * (width + 1) + (row * width + column), -1);
}

}  // namespace skiff::import
