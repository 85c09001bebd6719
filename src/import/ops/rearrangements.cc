// Imports strided views, the operators on diagonals and triangles, and those that pick columns for
// recommenders.
#include "import/ops/indices.h"

namespace skiff::import {
namespace {

// The offset counts bytes.
Expr AsStrided(Op& op) {
  const Expr x = op.Input();
  const Ints extents = op.IntList("dims");
  const Ints strides = op.IntList("stride");
  Check(extents.size() == strides.size(), "each axis must have a stride");
  const auto bytes = static_cast<int64_t>(SizeOf(op.DeclaredType("Out", x.dtype())));
  Expr places = op.Constant(Ints{op.Int("offset", 0) / bytes}).Reshape({});
  for (size_t axis = 0; axis < extents.size(); ++axis)
    places = places.Unsqueeze(-1) + x.Iota(extents[axis]) * Dim(strides[axis]);
  return x.Flat().Gather(places);
}

Expr SlidingWindows(Op& op) {
  const Expr x = op.Input();
  const int axis = x.Axis(op.Int("axis"));
  const Dim size = op.Int("size");
  const Dim step = op.Int("step");
  const Expr starts = x.Iota(ir::FloorDiv(x.extent(axis) - size, step) + 1) * step;
  return x.Gather(starts.Unsqueeze(1) + x.Iota(size), axis).MoveAxis(axis + 1, -1);
}

// A tall matrix may wrap, so that the diagonal starts again after a row without any.
Expr FillDiagonal(Op& op) {
  const Expr x = op.Input();
  const Dim& width = x.extent(1);
  Dim step = 0;
  for (const Dim& stride : DenseStrides(x.shape())) step = step + stride;
  const Expr place = x.Iota(x.size());
  const Expr start = place - Dim(op.Int("offset", 0));
  Expr is_filled = Equal(Binary(Fn::kMod, start, step), 0) &
                   Equal(Binary(Fn::kFloorDiv, start, width), place / width);
  if (!op.Flag("wrap")) is_filled = is_filled & (start < width * width);
  return Select(is_filled.Reshape(x.shape()), op.Scalar("value", x.dtype(), 0), x);
}

Expr FillDiagonalFromTensor(Op& op) {
  const Expr x = op.Input();
  const Expr places = Diagonal(x.Iota(x.size()).Reshape(x.shape()), op.Int("dim1", 0),
                               op.Int("dim2", 1), op.Int("offset", 0));
  return Scatter(x.Flat(), places, op.Input("Y")).Reshape(x.shape());
}

template <bool kUpper>
Expr TriangleIndices(Op& op) {
  const Expr offset = op.Scalar("offset", DType::kInt64, 0);
  const Dim columns = op.Int("cols|col");
  const Expr lead = offset.Iota(columns) - offset.Iota(op.Int("rows|row")).Unsqueeze(1);
  const Expr places = TruePlaces(op, kUpper ? lead >= offset : lead <= offset);
  return Stack({places / columns, Binary(Fn::kMod, places, columns)}, 0)
      .Cast(op.Type("dtype", DType::kInt64));
}

Expr ShardIndex(Op& op) {
  const Expr x = op.Input();
  const Dim count = op.Int("index_num");
  const Dim size = ir::CeilDiv(count, Dim(op.Int("nshards")));
  RequireAll(op, (x >= 0) & (x < count), "the number of indices out of range");
  return Select(Equal(x / size, Dim(op.Int("shard_id"))), Binary(Fn::kMod, x, size),
                Dim(op.Int("ignore_value", -1)));
}

std::vector<Expr> SomeColumns(const Op& op) {
  std::vector<Expr> parts = op.Inputs("X");
  const int64_t first = op.Int("start_index", 0);
  const int64_t length = op.Int("length", -1);
  for (Expr& part : parts) {
    const Dim start = first < 0 ? part.extent(1) + first : first;
    part = part.Slice(1, start, length < 0 ? part.extent(1) - start : length);
  }
  return parts;
}

// The first two columns count how often an item was shown and clicked.
Expr ContinuousValueModel(Op& op) {
  const Expr x = op.Input().ExpectRank(2);
  const Expr rest = x.Slice(1, 2, x.extent(1) - 2);
  if (!op.Flag("use_cvm", true)) return rest;
  const Expr shown = Log(x.Slice(1, 0, 1) + 1);
  return Concat({shown, Log(x.Slice(1, 1, 1) + 1) - shown, rest}, 1);
}

constexpr Rule kRules[] = {
    {"", "as_strided", "X", AsStrided},
    {"", "tensor_unfold", "X", SlidingWindows},
    {"fill_diagonal", "fill_diagonal", "X", FillDiagonal},
    {"fill_diagonal_tensor", "fill_diagonal_tensor", "X Y", FillDiagonalFromTensor},
    {"tril_indices", "tril_indices", "> out", TriangleIndices<false>},
    {"triu_indices", "triu_indices", "> out", TriangleIndices<true>},
    {"shard_index", "shard_index", "X", ShardIndex},
    {"partial_concat", "", "X", [](Op& op) { return Concat(SomeColumns(op), 1); }},
    {"partial_sum", "", "X", [](Op& op) { return Stack(SomeColumns(op), 0).Sum(0, false); }},
    {"cvm", "", "X CVM > Y", ContinuousValueModel},
};

}  // namespace

Family Rearrangements() { return {"Views, diagonals and columns", kRules}; }

}  // namespace skiff::import
