// Imports matrix multiplication and the rest of linear algebra.
#include "import/op.h"
#include "import/ops/einsum.h"

namespace skiff::import {
namespace {

Expr BatchedMatMul(Op& op) {
  const auto operand = [&](Op::Name name, Op::Name transposed) {
    const Expr x = op.Input(name);
    return op.Flag(transposed) && x.rank() > 1 ? x.SwapLastAxes() : x;
  };
  const Expr x = operand("X", "trans_x|transpose_X|transpose_x");
  const Expr y = operand("Y", "trans_y|transpose_Y|transpose_y").Cast(x.dtype());
  return Affine(MatMul(x, y), op.Float("alpha", 1));
}

Expr FlattenedMatMul(Op& op) {
  const Expr x = op.Input("X");
  const Expr y = op.Input("Y").Cast(x.dtype());
  const int x_split = x.Axis(op.Int("x_num_col_dims", 1));
  const int y_split = y.Axis(op.Int("y_num_col_dims", 1));
  return MatMul(x.Merge(x_split, x.rank()), y.Merge(y_split, y.rank()).Merge(0, y_split))
      .Unmerge(-1, y.Extents(y_split, y.rank()));
}

Expr MatMulAdd(Op& op) {
  return Affine(MatMul(op.Input(), op.Input("Y")), op.Float("Alpha|alpha", 1)) +
         Affine(op.Input("Input"), op.Float("Beta|beta", 1));
}

Expr MultiDot(Op& op) {
  Expr result;
  for (const Expr& x : op.Inputs("X")) result = result.defined() ? MatMul(result, x) : x;
  Check(result.defined(), "there is nothing to multiply");
  return result;
}

Expr Bilinear(Op& op) {
  const Expr y = (MatMul(op.Input(), op.Input("Weight").ExpectRank(3)) * op.Input("Y"))
                     .Sum(-1, false)
                     .SwapLastAxes();
  return op.Has("Bias") ? y + op.Input("Bias") : y;
}

Expr Cross(Op& op) {
  constexpr int64_t kFirstOfThree = 9;
  const Expr x = op.Input();
  const Expr y = op.Input("Y");
  int64_t axis = op.Int("dim|axis", kFirstOfThree);
  if (axis == kFirstOfThree) {
    axis = 0;
    while (!op.scope().AssumeIsOne(x.extent(axis) - 2, op.DeclaredExtent("X", axis) == 3,
                                   Format("the extent of axis {}, less 2,", axis)))
      ++axis;
  }
  op.builder().RequireEqual(x.extent(axis), 3, "the length of the vectors");
  const Expr next = op.Constant(Ints{1, 2, 0});
  const Expr last = op.Constant(Ints{2, 0, 1});
  return x.Gather(next, axis) * y.Gather(last, axis) - x.Gather(last, axis) * y.Gather(next, axis);
}

Expr Kronecker(Op& op) {
  const int rank = std::max(op.Input().rank(), op.Input("Y").rank());
  const Expr x = op.Input().AlignedAt(rank - op.Input().rank(), rank);
  const Expr y = op.Input("Y").AlignedAt(rank - op.Input("Y").rank(), rank);
  Shape outer, inner, shape;
  for (int axis = 0; axis < rank; ++axis) {
    outer.insert(outer.end(), {x.extent(axis), 1});
    inner.insert(inner.end(), {1, y.extent(axis)});
    shape.push_back(x.extent(axis) * y.extent(axis));
  }
  return (x.Reshape(outer) * y.Reshape(inner)).Reshape(shape);
}

constexpr Rule kRules[] = {
    {"matmul matmul_v2 bmm", "matmul bmm", "X Y", BatchedMatMul},
    {"mul", "", "X Y", FlattenedMatMul},
    {"addmm", "addmm baddbmm", "Input X Y", MatMulAdd},
    {"mv", "mv", "X Vec", [](Op& op) { return MatMul(op.Input(), op.Input("Vec")); }},
    {"dot", "dot", "X Y", [](Op& op) { return (op.Input() * op.Input("Y")).Sum(-1, false); }},
    {"multi_dot", "multi_dot", "X", MultiDot},
    {"bilinear_tensor_product", "bilinear", "X Y Weight Bias", Bilinear},
    {"einsum", "einsum", "Operands", Einsum},
    {"cross", "cross", "X Y", Cross},
    {"kron", "kron", "X Y", Kronecker},
    {"inverse", "inverse", "Input > Output",
     [](Op& op) { return op.Input("Input").Apply(ir::Inverse{}); }},
};

}  // namespace

Family MatrixMultiplication() { return {"Matrix multiplication", kRules}; }

}  // namespace skiff::import
