// Imports the mathematical functions of one element.
#include "import/ops/math.h"

#include <cmath>
#include <numbers>

#include "base/dtype.h"
#include "import/ops/releases.h"

namespace skiff::import {
namespace {

template <Fn kFunction>
Expr ToWhole(Op& op) {
  return (FloorsToFloat(op) ? RealInput(op) : op.Input()).Apply(kFunction);
}

Expr Sign(const Expr& x) { return Select(x > 0, x.Like(1), Select(x < 0, x.Like(-1), x)); }

Expr Round(Op& op) {
  const Expr x = op.Input();
  if (!IsFloat(x.dtype())) return x;
  const int64_t decimals = op.Int("decimals", 0);
  const double power = std::pow(10, std::abs(static_cast<double>(decimals)));
  if (decimals == 0) return RoundAsRoundDoes(op, x);
  return decimals > 0 ? RoundAsRoundDoes(op, x * power) / power
                      : RoundAsRoundDoes(op, x / power) * power;
}

Expr Power(Op& op) {
  const Expr x = op.Input();
  if (op.IsKnown("FactorTensor")) {
    const double exponent = op.Float("FactorTensor|factor|y", 1);
    if (exponent == 1) return x;
    if (exponent == 2) return x * x;
    if (exponent == 3) return x * x * x;
    if (exponent == 0.5 && IsFloat(x.dtype())) return Sqrt(x);
  }
  return Pow(x, op.Scalar("FactorTensor|factor|y", x.dtype()));
}

Expr Logit(Op& op) {
  const double eps = op.Float("eps", 1e-6);
  const Expr p = eps == 0 ? op.Input() : op.Input().Apply(Fn::kClamp, eps, 1 - eps);
  return Log(p / (1 - p));
}

constexpr Rule kRules[] = {
    {"abs", "abs", "X", [](Op& op) { return Abs(op.Input()); }},
    {"ceil", "ceil", "X", ToWhole<Fn::kCeil>},
    {"floor", "floor", "X", ToWhole<Fn::kFloor>},
    {"round", "round", "X", Round},
    {"", "rint", "X", Plain<Fn::kRoundEven>},
    {"trunc", "trunc", "X", [](Op& op) { return Truncate(op.Input()); }},
    {"sign", "sign", "X", [](Op& op) { return Sign(op.Input()); }},
    {"square", "square", "X", [](Op& op) { return op.Input() * op.Input(); }},
    {"pow", "pow", "X", Power},
    {"sqrt", "sqrt", "X", Plain<Fn::kSqrt>},
    {"rsqrt", "rsqrt", "X", [](Op& op) { return 1 / Sqrt(RealInput(op)); }},
    {"reciprocal", "reciprocal", "X", [](Op& op) { return 1 / RealInput(op); }},
    {"exp", "exp", "X", Plain<Fn::kExp>},
    {"expm1", "expm1", "X", Plain<Fn::kExpm1>},
    {"log", "log", "X", Plain<Fn::kLog>},
    {"log2", "log2", "X",
     [](Op& op) {
       return (Log(RealInput(op).Cast(DType::kFloat64)) / std::numbers::ln2)
           .Cast(RealInput(op).dtype());
     }},
    {"log10", "log10", "X",
     [](Op& op) {
       return (Log(RealInput(op).Cast(DType::kFloat64)) / std::numbers::ln10)
           .Cast(RealInput(op).dtype());
     }},
    {"log1p", "log1p", "X", Plain<Fn::kLog1p>},
    {"logit", "logit", "X", Logit},
    {"erf", "erf", "X", Plain<Fn::kErf>},
    {"lgamma", "lgamma gammaln", "X", Plain<Fn::kLogGamma>},
    {"sin", "sin", "X", Plain<Fn::kSin>},
    {"cos", "cos", "X", Plain<Fn::kCos>},
    {"tan", "tan", "X", Plain<Fn::kTan>},
    {"asin", "asin", "X", Plain<Fn::kAsin>},
    {"acos", "acos", "X", Plain<Fn::kAcos>},
    {"atan", "atan", "X", Plain<Fn::kAtan>},
    {"sinh", "sinh", "X", Plain<Fn::kSinh>},
    {"cosh", "cosh", "X", Plain<Fn::kCosh>},
    {"tanh", "tanh", "X", Plain<Fn::kTanh>},
    {"asinh", "asinh", "X", Plain<Fn::kAsinh>},
    {"acosh", "acosh", "X", Plain<Fn::kAcosh>},
    {"atanh", "atanh", "X", Plain<Fn::kAtanh>},
    {"isnan_v2", "isnan", "X", [](Op& op) { return IsNan(op.Input()); }},
    {"isinf_v2", "isinf", "X", [](Op& op) { return Equal(Abs(RealInput(op)), kInfinity); }},
    {"isfinite_v2", "isfinite", "X", [](Op& op) { return Abs(RealInput(op)) < kInfinity; }},
};

}  // namespace

Family Functions() { return {"Functions of one element", kRules}; }

}  // namespace skiff::import
