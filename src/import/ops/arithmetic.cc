// Imports the elementwise operators of arithmetic, comparison and logic, and casts.
#include "import/ops/arithmetic.h"

#include <cmath>
#include <numbers>
#include <string>
#include <utility>

#include "base/dtype.h"
#include "import/op.h"

namespace skiff::import {
namespace {

// Returns X and Y in their common type, with the one of lower rank aligned at `axis` of the other.
std::pair<Expr, Expr> Operands(Op& op) {
  Expr x = op.Input("X|X1|Input");
  Expr y = op.Input("Y|X2|Other");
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
  const auto shifted = [&](const Expr& y) {
    if (!op.IsKnown("BiasTensor")) return y + op.Scalar("BiasTensor", x.dtype());
    return Affine(y, 1, as_element(op.Float("BiasTensor|bias", 0)));
  };
  return op.Flag("bias_after_scale", true) ? shifted(scaled(x)) : scaled(shifted(x));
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

template <Fn kFunction>
Expr Mirrored(Op& op) {
  const auto [x, y] = Operands(op);
  return Binary(kFunction, y, x);
}

template <Fn kFunction>
Expr Logical(Op& op) {
  const auto [x, y] = Operands(op);
  return Binary(kFunction, x.Cast(DType::kBool), y.Cast(DType::kBool));
}

template <Fn kFunction>
Expr IgnoringNan(Op& op) {
  const auto [x, y] = Operands(op);
  return Select(IsNan(x), y, Select(IsNan(y), x, Binary(kFunction, x, y)));
}

// Paddle 3 can divide integers into floats.
Expr Divide(Op& op) {
  const auto [x, y] = Operands(op);
  const DType dtype =
      op.IsSince(3, 0) ? CommonType(x.dtype(), op.DeclaredType("Out", x.dtype())) : x.dtype();
  return x.Cast(dtype) / y.Cast(dtype);
}

// As in Python, floats are divided by way of their exact remainder: 1 // 0.1 is 9, though the
// rounded quotient is 10.
Expr FloorDivide(Op& op) {
  const auto [x, y] = Operands(op);
  if (!IsFloat(x.dtype())) return Binary(Fn::kFloorDiv, x, y);
  const Expr remainder = Binary(Fn::kMod, Abs(x), Abs(y));
  const Expr whole = ((Abs(x) - remainder) / Abs(y)).Apply(Fn::kRoundEven);
  const Expr floored =
      Select(Binary(Fn::kXor, x < 0, y < 0), Select(remainder > 0, -1 - whole, -whole), whole);
  return Select(Equal(y, 0), x / y, floored);
}

// This is true for negative zero too.
Expr HasMinusSign(const Expr& x) { return IsFloat(x.dtype()) ? (x < 0) | (1 / x < 0) : x < 0; }

Expr CopySign(Op& op) {
  const auto [x, y] = Operands(op);
  return Select(HasMinusSign(y), -Abs(x), Abs(x));
}

Expr ArcTangent(Op& op) {
  auto [y, x] = Operands(op);
  const DType dtype = IsFloat(x.dtype()) ? x.dtype() : DType::kFloat64;
  y = y.Cast(dtype);
  x = x.Cast(dtype);
  return Atan2(y, x);
}

Expr Heaviside(Op& op) {
  const auto [x, y] = Operands(op);
  return Select(Equal(x, 0), y, (x > 0).Cast(x.dtype()));
}

Expr AddAll(Op& op) {
  Expr total;
  for (const Expr& x : op.Inputs("X")) total = total.defined() ? total + x : x;
  Check(total.defined(), "there is nothing to add");
  return total;
}

Expr Where(Op& op) {
  const auto [x, y] = Operands(op);
  return Select(op.Input("Condition").Cast(DType::kBool), x, y);
}

Expr IsClose(Op& op) {
  const auto tolerance = [&](Op::Name operand, Op::Name text, const char* fallback) {
    return op.Has(operand) ? op.Scalar(operand, DType::kFloat64)
                           : op.Fill({}, ParseNumber(op.String(text, fallback)), DType::kFloat64);
  };
  const Expr x = op.Input("Input").Cast(DType::kFloat64);
  const Expr y = op.Input("Other").Cast(DType::kFloat64);
  const Expr near = Equal(x, y) | (Abs(x - y) <= Abs(y) * tolerance("Rtol", "rtol", "1e-5") +
                                                     tolerance("Atol", "atol", "1e-8"));
  return op.Flag("equal_nan") ? near | (IsNan(x) & IsNan(y)) : near;
}

Expr All(const Expr& x) { return x.Reduce(Reduction::kMin, x.AllAxes(), false); }

Expr EqualAll(Op& op) {
  const auto [x, y] = Operands(op);
  if (x.rank() != y.rank()) return op.Fill({}, 0, DType::kBool);
  const Dim common = ir::Min(x.size(), y.size());
  return All(Equal(op.Extents(x.shape()), op.Extents(y.shape()))) &
         All(Equal(x.Flat().Slice(0, 0, common), y.Flat().Slice(0, 0, common)));
}

constexpr Rule kRules[] = {
    {"elementwise_add", "add", "X Y", Elementwise<Fn::kAdd>},
    {"elementwise_sub", "subtract", "X Y", Elementwise<Fn::kSub>},
    {"elementwise_mul", "multiply", "X Y", Elementwise<Fn::kMul>},
    {"elementwise_div", "divide", "X Y", Divide},
    {"equal", "equal", "X Y", Elementwise<Fn::kEqual>},
    {"scale", "scale", "X ScaleTensor", Scale},
    {"clip", "clip", "X Min Max", Clip},
    {"cast", "cast", "X", Cast},
    {"elementwise_floordiv", "floor_divide", "X Y", FloorDivide},
    {"elementwise_mod", "remainder", "X Y", Elementwise<Fn::kMod>},
    {"elementwise_pow", "elementwise_pow", "X Y", Elementwise<Fn::kPow>},
    {"elementwise_max", "maximum", "X Y", Elementwise<Fn::kMax>},
    {"elementwise_min", "minimum", "X Y", Elementwise<Fn::kMin>},
    {"elementwise_fmax", "fmax", "X Y", IgnoringNan<Fn::kMax>},
    {"elementwise_fmin", "fmin", "X Y", IgnoringNan<Fn::kMin>},
    {"elementwise_heaviside", "heaviside", "X Y", Heaviside},
    {"atan2", "atan2", "X Y", ArcTangent},
    {"", "copysign", "X Y", CopySign},
    {"lerp", "lerp", "X Y Weight",
     [](Op& op) { return op.Input() + op.Input("Weight") * (op.Input("Y") - op.Input()); }},
    {"sum", "add_n", "X", AddAll},
    {"increment", "increment", "X", [](Op& op) { return op.Input() + op.Float("step|value", 1); }},
    {"not_equal", "not_equal", "X Y", [](Op& op) { return Not(Elementwise<Fn::kEqual>(op)); }},
    {"less_than", "less_than", "X Y", Elementwise<Fn::kLess>},
    {"less_equal", "less_equal", "X Y", Elementwise<Fn::kLessEqual>},
    {"greater_than", "greater_than", "X Y", Mirrored<Fn::kLess>},
    {"greater_equal", "greater_equal", "X Y", Mirrored<Fn::kLessEqual>},
    {"isclose", "isclose", "Input Other Rtol Atol", IsClose},
    {"allclose", "allclose", "Input Other Rtol Atol", [](Op& op) { return All(IsClose(op)); }},
    {"equal_all", "equal_all", "X Y", EqualAll},
    {"logical_and", "logical_and", "X Y", Logical<Fn::kAnd>},
    {"logical_or", "logical_or", "X Y", Logical<Fn::kOr>},
    {"logical_xor", "logical_xor", "X Y", Logical<Fn::kXor>},
    {"logical_not", "logical_not", "X", [](Op& op) { return Not(op.Input()); }},
    {"bitwise_and", "bitwise_and", "X Y", Elementwise<Fn::kAnd>},
    {"bitwise_or", "bitwise_or", "X Y", Elementwise<Fn::kOr>},
    {"bitwise_xor", "bitwise_xor", "X Y", Elementwise<Fn::kXor>},
    {"bitwise_not", "bitwise_not", "X", [](Op& op) { return Binary(Fn::kXor, op.Input(), -1); }},
    {"where", "where", "Condition X Y", Where},
    {"", "masked_fill", "X Mask Value",
     [](Op& op) {
       return Select(op.Input("Mask"), op.Input("Value").Cast(op.Input().dtype()), op.Input());
     }},
};

}  // namespace

Expr Atan2(const Expr& y, const Expr& x) {
  // Zero over zero and infinity over infinity still have an angle.
  const Expr ratio = Select(Equal(Abs(y), Abs(x)), Min(Abs(y) * 1e30 * 1e30, 1), Abs(y / x));
  const Expr acute = ratio.Apply(Fn::kAtan);
  const Expr angle = Select(HasMinusSign(x), std::numbers::pi - acute, acute);
  return Select(HasMinusSign(y), -angle, angle);
}

Family Arithmetic() { return {"Arithmetic, comparison and logic", kRules}; }

}  // namespace skiff::import
