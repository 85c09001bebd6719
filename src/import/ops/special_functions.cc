// Imports the special functions of mathematics, and arithmetic that few models use.
#include "base/dtype.h"
#include "import/ops/math.h"

namespace skiff::import {
namespace {

template <Fn kFunction>
Expr Paired(Op& op) {
  return Binary(kFunction, op.Input("x"), op.Input("y"));
}

// The growing factor alone would overflow float32 before the result does.
template <Fn kScaled>
Expr Bessel(Op& op) {
  const Expr x = RealInput(op).Cast(DType::kFloat64);
  return (x.Apply(kScaled) * Exp(Abs(x))).Cast(RealInput(op).dtype());
}

Expr Polygamma(Op& op) {
  const Expr x = RealInput(op);
  return Binary(Fn::kPolygamma, x.Like(op.Float("n", 0)), x);
}

Expr DivideTowardsZero(Op& op) {
  const DType dtype = CommonType(op.Input().dtype(), op.Input("Y").dtype());
  const Expr quotient = op.Input().Cast(dtype) / op.Input("Y").Cast(dtype);
  if (!IsFloat(dtype)) return quotient;
  return Truncate(quotient);
}

// A count that is negative, or not below the type's width, shifts all the bits out.
template <bool kLeft>
Expr Shift(Op& op) {
  constexpr int kWidest = 64;
  const DType dtype = op.Input().dtype();
  const auto width = static_cast<int>(SizeOf(dtype) * 8);
  const Expr x = op.Input().Cast(DType::kInt64);
  const Expr count = op.Input("Y").Cast(DType::kInt64);
  const Expr bounded = Select((count >= 0) & (count < width), count, width);
  const auto look_up = [&](auto entry_of) {
    Ints table;
    for (int shift = 0; shift <= width; ++shift)
      table.push_back(static_cast<int64_t>(entry_of(shift)));
    return op.Constant(table).Gather(bounded);
  };
  const auto bit = [](int place) { return place < kWidest ? uint64_t{1} << place : 0; };
  const bool keeps_sign = op.Flag("is_arithmetic", true);
  if (kLeft) return (x * look_up(bit)).Cast(dtype);
  // Two divisions are needed, since 2^63 is no int64.
  const auto half = [&](int shift) { return bit(shift / 2); };
  const auto rest = [&](int shift) { return bit(shift - shift / 2); };
  const Expr shifted =
      Binary(Fn::kFloorDiv, Binary(Fn::kFloorDiv, x, look_up(half)), look_up(rest));
  if (keeps_sign) return shifted.Cast(dtype);
  return (shifted & look_up([&](int shift) { return bit(width - shift) - 1; })).Cast(dtype);
}

constexpr Rule kRules[] = {
    {"erfinv", "erfinv", "X", Plain<Fn::kErfInverse>},
    {"digamma", "digamma", "X", Polygamma},
    {"polygamma", "polygamma", "x > out", Polygamma},
    {"", "gammaincc", "x y", Paired<Fn::kGammaQ>},
    {"i0", "i0", "x > out", Bessel<Fn::kBesselI0e>},
    {"i0e", "i0e", "x > out", Plain<Fn::kBesselI0e>},
    {"i1", "i1", "x > out", Bessel<Fn::kBesselI1e>},
    {"i1e", "i1e", "x > out", Plain<Fn::kBesselI1e>},
    {"nextafter", "nextafter", "x y > out", Paired<Fn::kNextAfter>},
    {"", "trunc_divide", "X Y", DivideTowardsZero},
    {"", "bitwise_left_shift", "X Y", Shift<true>},
    {"", "bitwise_right_shift", "X Y", Shift<false>},
};

}  // namespace

Family SpecialFunctions() { return {"Special functions and shifts", kRules}; }

}  // namespace skiff::import
