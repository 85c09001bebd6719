#include "import/op.h"

namespace skiff::import {
namespace {

Expr Product(Op& op) {
  const auto operand = [&](Op::Name name, Op::Name transposed) {
    const Expr x = op.Input(name);
    return op.Flag(transposed) && x.rank() > 1 ? x.SwapLastAxes() : x;
  };
  const Expr x = operand("X", "trans_x|transpose_X|transpose_x");
  const Expr y = operand("Y", "trans_y|transpose_Y|transpose_y").Cast(x.dtype());
  return Affine(MatMul(x, y), op.Float("alpha", 1));
}

Expr FlattenedProduct(Op& op) {
  const Expr x = op.Input("X");
  const Expr y = op.Input("Y").Cast(x.dtype());
  const int x_split = x.Axis(op.Int("x_num_col_dims", 1));
  const int y_split = y.Axis(op.Int("y_num_col_dims", 1));
  return MatMul(x.Merge(x_split, x.rank()), y.Merge(y_split, y.rank()).Merge(0, y_split))
      .Unmerge(-1, y.Extents(y_split, y.rank()));
}

constexpr Rule kRules[] = {
    {"matmul matmul_v2 bmm", "matmul legacy_matmul bmm", "X Y", Product},
    {"mul", "matmul_with_flatten", "X Y", FlattenedProduct},
};

}  // namespace

Family Products() { return {"Matrix products", kRules}; }

}  // namespace skiff::import
