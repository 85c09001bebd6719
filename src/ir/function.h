// The elementwise functions. Vector kernels include this, so it needs nothing else.
#pragma once

#include <cstdint>

namespace skiff::ir {

// `a` and `b` are the alpha and beta of Function.
enum class Fn : uint8_t {
  // One operand.
  kAbs,
  kCeil,
  kClamp,  // To [a, b]; NaN stays NaN.
  kCos,
  kErf,
  kExp,
  kFloor,
  kGelu,
  kGeluTanh,
  kHardSigmoid,  // clamp(a * x + b, 0, 1)
  kHardSwish,    // x * clamp(a * x + b, 0, 1)
  kLeakyRelu,    // x < 0 ? a * x : x
  kLog,
  kRoundEven,
  kSigmoid,
  kSin,
  kSqrt,
  kSwish,  // x * sigmoid(a * x)
  kTanh,
  // Two operands of one type.
  kAdd,
  kSub,
  kMul,
  kDiv,  // Integers truncate.
  kFloorDiv,
  kMod,  // With the divisor's sign.
  kMax,
  kMin,
  kPow,
  kPRelu,  // x < 0 ? x * y : x
  kAnd,    // These three are bitwise, and so logical on bool.
  kOr,
  kXor,
  // Two operands of one type, giving bool.
  kEqual,
  kLess,
  kLessEqual,
  // (bool, x, y)
  kSelect,
};

constexpr int ArityOf(Fn fn) { return fn < Fn::kAdd ? 1 : fn < Fn::kSelect ? 2 : 3; }
constexpr bool IsComparison(Fn fn) { return fn >= Fn::kEqual && fn < Fn::kSelect; }

struct Function {
  Fn fn;
  float alpha = 0;
  float beta = 0;
  friend bool operator==(const Function&, const Function&) = default;
};

}  // namespace skiff::ir
