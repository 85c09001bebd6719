#include <cmath>
#include <utility>

#include "base/dtype.h"
#include "import/op.h"

namespace skiff::import {
namespace {

DType CommonType(DType a, DType b) {
  if (IsFloat(a) != IsFloat(b)) return IsFloat(a) ? a : b;
  return a == DType::kBool || SizeOf(b) > SizeOf(a) ? b : a;
}

// X and Y in one type, with the one of lower rank placed at `axis` of the other.
std::pair<Expr, Expr> Operands(Op& op) {
  Expr x = op.Input("X");
  Expr y = op.Input("Y");
  if (const int64_t axis = op.Int("axis", -1); axis != -1 && x.rank() != y.rank()) {
    Expr& lower = x.rank() < y.rank() ? x : y;
    const int rank = std::max(x.rank(), y.rank());
    while (lower.rank() > 0 && axis > rank - lower.rank()) lower = lower.Squeeze(-1);
    lower = lower.AlignedAt(axis, rank);
  }
  const DType dtype = CommonType(x.dtype(), y.dtype());
  return {x.Cast(dtype), y.Cast(dtype)};
}

template <Fn kFunction>
Expr Elementwise(Op& op) {
  const auto [x, y] = Operands(op);
  return Binary(kFunction, x, y);
}

Expr Scale(Op& op) {
  const Expr x = op.Input();
  // On integers, Paddle truncates the factor and the bias first.
  const auto as_element = [&](double value) {
    return IsFloat(x.dtype()) ? value : std::trunc(value);
  };
  const auto scaled = [&](const Expr& y) {
    if (!op.IsKnown("ScaleTensor")) return y * op.Scalar("ScaleTensor", x.dtype());
    return Affine(y, as_element(op.Float("ScaleTensor|scale", 1)));
  };
  const double bias = as_element(op.Float("bias", 0));
  return op.Flag("bias_after_scale", true) ? Affine(scaled(x), 1, bias)
                                           : scaled(Affine(x, 1, bias));
}

Expr Clip(Op& op) {
  const Expr x = op.Input();
  if (x.dtype() == DType::kFloat32 && op.IsKnown("Min") && op.IsKnown("Max"))
    return x.Apply(Fn::kClamp, op.Float("Min|min"), op.Float("Max|max"));
  return Min(Max(x, op.Scalar("Min|min", x.dtype())), op.Scalar("Max|max", x.dtype()));
}

Expr Cast(Op& op) {
  const std::optional<DType> to = formats::DTypeFromCode(op.Int("out_dtype|dtype"));
  Check(to.has_value(), "its element type is not supported");
  return op.Input().Cast(*to).Cast(ComputeType(*to));
}

constexpr Rule kRules[] = {
    {"elementwise_add", "add", "X Y", Elementwise<Fn::kAdd>},
    {"elementwise_sub", "subtract", "X Y", Elementwise<Fn::kSub>},
    {"elementwise_mul", "multiply", "X Y", Elementwise<Fn::kMul>},
    {"elementwise_div", "divide", "X Y", Elementwise<Fn::kDiv>},
    {"equal", "equal", "X Y", Elementwise<Fn::kEqual>},
    {"scale", "scale", "X ScaleTensor", Scale},
    {"clip", "clip", "X Min Max", Clip},
    {"cast", "cast", "X", Cast},
};

}  // namespace

Family Arithmetic() { return {"Arithmetic, comparison and logic", kRules}; }

}  // namespace skiff::import
