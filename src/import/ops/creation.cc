// Imports the operators that create tensors (fills, ranges, shapes and masks) or copy them.
#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/dtype.h"
#include "import/ops/indices.h"

namespace skiff::import {
namespace {

// Protobuf programs keep the exact value as text, beside a float that may have lost digits.
Expr FillValue(Op& op, DType dtype) {
  const std::string text = op.String("str_value");
  if (op.Has("ValueTensor") || text.empty()) return op.Scalar("ValueTensor|value", dtype, 0);
  const char* end = text.data() + text.size();
  if (int64_t whole = 0; IsIndex(dtype) && std::from_chars(text.data(), end, whole).ptr == end)
    return op.Constant(Ints{whole}, dtype).Reshape({});
  return op.Fill({}, ParseNumber(text), dtype);
}

Expr Full(Op& op) {
  Shape shape = op.Dims("ShapeTensor|ShapeTensorList|shape");
  // For a variable that a loop will set, Paddle's tracer makes a placeholder with unknown extents.
  std::ranges::replace(shape, Dim(-1), Dim(0));
  return FillValue(op, op.Type("dtype", DType::kFloat32)).Expand(shape);
}

template <DType kType>
Expr ShapeOf(Op& op) {
  return op.Extents(op.Input("Input").shape(), kType);
}

Expr FullLike(Op& op) {
  return FillValue(op, op.Type("dtype", op.Input().dtype())).Expand(op.Input().shape());
}

Expr FullLikeBatch(Op& op) {
  Shape shape = op.Dims("shape");
  const int64_t axis = op.Int("input_dim_idx", 0);
  const Expr input = op.Input("Input");
  const Expr offsets = op.scope().OffsetsOf(op.InputVariables("Input")[0]);
  shape[ir::NormalizeAxis(op.Int("output_dim_idx", 0), static_cast<int>(shape.size()))] =
      axis == 0 && offsets.defined() ? offsets.extent(0) - 1 : input.extent(axis);
  return FillValue(op, op.Type("dtype", DType::kFloat32)).Expand(shape);
}

// The source may be an array, or a variable that no branch has set.
Expr Copy(Op& op) {
  for (int source : op.InputVariables("X|In")) {
    if (!op.scope().IsSet(source)) continue;
    for (int target : op.OutputVariables("Out")) op.scope().Write(target, op.scope().Read(source));
  }
  return {};
}

bool IsWhole(Op& op, Op::Name name) {
  if (!IsKnownFromShapes(op.WithStaticShape(op.Input(name)))) return false;
  return !op.IsKnown(name) || op.Float(name) == std::trunc(op.Float(name));
}

Expr Range(Op& op) {
  const DType dtype = op.Type("dtype", op.Input("Start").dtype());
  const Expr start = op.Scalar("Start", dtype);
  const Expr step = op.Scalar("Step", dtype);
  Dim count;
  if (IsWhole(op, "Start") && IsWhole(op, "End") && IsWhole(op, "Step")) {
    count = -ir::FloorDiv(op.OneDim("Start") - op.OneDim("End"), op.OneDim("Step"));
  } else if (IsFloat(dtype)) {
    count = op.scope().ReadExtents(((op.Scalar("End", dtype) - start) / step).Apply(Fn::kCeil))[0];
  } else {
    count =
        -op.scope().ReadExtents(Binary(Fn::kFloorDiv, start - op.Scalar("End", dtype), step))[0];
  }
  const Expr steps = start.Iota(ir::Max(count, 0), dtype);
  if (op.IsKnown("Start") && op.IsKnown("Step") && op.Float("Start") == 0 && op.Float("Step") == 1)
    return steps;
  return steps * step + start;
}

Expr Linspace(Op& op) {
  const DType dtype = op.Type("dtype", DType::kFloat32);
  const Dim count = op.OneDim("Num");
  const Expr start = op.Scalar("Start", dtype).Cast(DType::kFloat64);
  const Expr stop = op.Scalar("Stop", dtype).Cast(DType::kFloat64);
  const Expr step = (stop - start) / ir::Max(count - 1, 1);
  const Expr i = start.Iota(count, DType::kFloat64);
  // Each half counts from its own end, so that both ends are exact.
  return Select(i < ir::Max(ir::FloorDiv(count, 2), 1), start + step * i,
                stop + step * (i - (count - 1)))
      .Cast(dtype);
}

// Unlike arange, this includes an end that the steps reach.
Expr ClosedRange(Op& op) {
  const Expr start = op.Scalar("Start", DType::kFloat64);
  const Expr step = op.Scalar("Step", DType::kFloat64);
  const Dim count =
      op.scope().ReadExtents((op.Scalar("End", DType::kFloat64) - start) / step + 1)[0];
  return (start.Iota(count, DType::kFloat64) * step + start)
      .Cast(op.Type("dtype", DType::kFloat32));
}

Expr Logspace(Op& op) {
  const Dim count = op.OneDim("Num");
  const Expr start = op.Scalar("Start", DType::kFloat64);
  const Expr step = (op.Scalar("Stop", DType::kFloat64) - start) / ir::Max(count - 1, 1);
  return Pow(op.Scalar("Base", DType::kFloat64), start.Iota(count, DType::kFloat64) * step + start)
      .Cast(op.Type("dtype", DType::kFloat32));
}

// Returns column - row for each element of a matrix of these extents.
Expr Diagonals(Op& op, const Dim& rows, const Dim& columns) {
  const Expr any = op.Fill({}, 0, DType::kInt64);
  return any.Iota(columns) - any.Iota(rows).Unsqueeze(1);
}

Expr Eye(Op& op) {
  const Dim rows = op.OneDim("num_rows");
  const Dim columns = op.OneDim("num_columns", -1);
  return Equal(Diagonals(op, rows, columns == -1 ? rows : columns), 0)
      .Cast(op.Type("dtype", DType::kFloat32));
}

Expr Triangle(Op& op) {
  const Expr x = op.Input();
  const Expr diagonals = Diagonals(op, x.extent(-2), x.extent(-1));
  const Dim edge = op.Int("diagonal", 0);
  return Select(op.Flag("lower", op.type() == "tril") ? diagonals <= edge : diagonals >= edge, x,
                0);
}

// Makes a square matrix of each vector along the last axis.
Expr OnDiagonal(Op& op, const Expr& x, double elsewhere) {
  const Dim offset = op.Int("offset", 0);
  const Expr column = x.Pad(-1, ir::Max(-offset, 0), ir::Max(offset, 0)).Unsqueeze(-1);
  return Select(Equal(Diagonals(op, column.extent(-2), column.extent(-2)), offset), column,
                elsewhere);
}

Expr Diag(Op& op) {
  const Expr x = op.Input();
  return x.rank() == 2 ? Diagonal(x, 0, 1, op.Int("offset", 0))
                       : OnDiagonal(op, x.Flat(), op.Float("padding_value", 0));
}

Expr DiagEmbed(Op& op) {
  const Expr y = OnDiagonal(op, op.Input("Input"), 0);
  const int rows = y.Axis(op.Int("dim1", -2));
  const int columns = y.Axis(op.Int("dim2", -1));
  return rows < columns ? y.MoveAxis(-2, rows).MoveAxis(-1, columns)
                        : y.MoveAxis(-1, columns).MoveAxis(-1, rows);
}

Expr OneHot(Op& op) {
  Expr ids = op.Input().Cast(DType::kInt64);
  if (!op.is_pir() && op.type() == "one_hot") ids = ids.Squeeze(-1);
  const Dim depth = op.OneDim("depth_tensor|depth");
  // A negative id must fail too, and not count from the end.
  if (!op.Flag("allow_out_of_range"))
    ids = CheckedIndices(Select(ids < 0, ids - depth, ids), depth);
  return Equal(ids.Unsqueeze(-1), ids.Iota(depth)).Cast(op.Type("dtype", DType::kFloat32));
}

Expr SequenceMask(Op& op) {
  const Expr lengths = op.Input();
  Dim longest = op.OneDim("MaxLenTensor|maxlen", -1);
  if (longest.is_constant() && longest.value() < 0)
    longest =
        op.scope().ReadExtents(lengths.Flat().Pad(0, 1, 0).Reduce(Reduction::kMax, {0}), true)[0];
  return (lengths.Iota(longest, lengths.dtype()) < lengths.Unsqueeze(-1))
      .Cast(op.Type("out_dtype", DType::kInt64));
}

Expr Meshgrid(Op& op) {
  std::vector<Expr> grids = op.Inputs("X");
  Shape shape;
  for (const Expr& axis : grids) shape.push_back(axis.size());
  for (size_t i = 0; i < grids.size(); ++i)
    grids[i] = grids[i]
                   .Flat()
                   .AlignedAt(static_cast<int64_t>(i), static_cast<int>(shape.size()))
                   .Expand(shape);
  op.Set("Out", grids);
  return {};
}

constexpr Rule kRules[] = {
    {"fill_constant", "full", "", Full},
    {"", "full_with_tensor", "ValueTensor ShapeTensor", Full},
    {"", "full_int_array", "",
     [](Op& op) { return op.Extents(op.Dims("value"), op.Type("dtype", DType::kInt64)); }},
    {"shape", "shape", "Input", ShapeOf<DType::kInt32>},
    {"", "shape64", "Input", ShapeOf<DType::kInt64>},
    {"assign share_data memcpy memcpy_d2h", "assign assign_out share_data memcpy memcpy_d2h",
     "X Overwritten", Copy},
    {"print", "print", "In", Copy},
    {"empty", "empty", "ShapeTensor", Full},
    {"fill_any_like fill_zeros_like fill_any", "full_like empty_like fill", "X ValueTensor",
     FullLike},
    {"fill_constant_batch_size_like", "full_batch_size_like", "Input", FullLikeBatch},
    {"assign_value", "assign_value", "Overwritten",
     [](Op& op) { return op.ListedValues(op.Type("dtype", DType::kFloat32)); }},
    {"size", "numel", "Input",
     [](Op& op) { return op.Extents({op.Input("Input").size()}).Reshape({}); }},
    {"is_empty", "is_empty", "X",
     [](Op& op) { return Not(op.Extents({op.Input().size()}).Reshape({})); }},
    {"range", "arange", "Start End Step", Range},
    {"linspace", "linspace", "Start Stop Num", Linspace},
    {"", "range_v2", "Start End Step", ClosedRange},
    {"logspace", "logspace", "Start Stop Num Base", Logspace},
    {"eye", "eye", "num_rows num_columns", Eye},
    {"tril_triu", "tril triu", "X", Triangle},
    {"diag_v2", "diag", "X", Diag},
    {"diag_embed", "diag_embed", "Input", DiagEmbed},
    {"one_hot one_hot_v2", "one_hot", "X depth", OneHot},
    {"sequence_mask", "sequence_mask", "X maxlen > Y", SequenceMask},
    {"meshgrid", "meshgrid", "X", Meshgrid},
};

}  // namespace

Family Creation() { return {"Constants and copies", kRules}; }

}  // namespace skiff::import
