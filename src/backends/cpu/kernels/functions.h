// Transcendental functions on vectors. The polynomials are minimax fits; each names its error.
#pragma once

#include "backends/cpu/kernels/simd.h"

namespace skiff::cpu::kernels::SKIFF_ISA {

template <typename... Rest>
HWY_INLINE Vector Polynomial(Vector x, float constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat(constant);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, Splat(constant));
  }
}

// 2^x for x in [-0.5, 0.5], within 1e-7 of its value.
HWY_INLINE Vector Exp2Fraction(Vector x) {
  return Polynomial(x, 1, 0.693146978F, 0.240222419F, 0.055507338F, 0.00967152224F, 0.00132647424F);
}

// Adding this rounds a small float to an integer, and leaves that plus 127 in its low bits.
inline constexpr float kRounder = 0x1.8p23F + 127;

// 2^n from n + kRounder, for n from -127 (which gives 0) to 128 (infinity).
HWY_INLINE Vector PowerOfTwo(Vector rounded) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kWords, rounded)));
}

inline constexpr float kLog2E = 1.44269504F;

// e^x / 2^Halvings. It is 0 below e^-87.7 and infinite above e^88.4, times 2^Halvings.
template <int Halvings = 0>
HWY_INLINE Vector Exp(Vector x) {
  constexpr float kShift = Halvings * 0.693F;
  x = AtMost(AtLeast(x, Splat(-88 + kShift)), Splat(88.8F + kShift));
  const Vector rounded = hn::MulAdd(x, Splat(kLog2E), Splat(kRounder - Halvings));
  const Vector whole = rounded - Splat(kRounder - Halvings);
  // The second product adds back the bits of log2(e) that a float lacks.
  const Vector fraction = hn::MulAdd(x, Splat(1.92596303e-8F), hn::MulSub(x, Splat(kLog2E), whole));
  return Exp2Fraction(fraction) * PowerOfTwo(rounded);
}

// Returns x / (1 + e^-y), which is x * sigmoid(y).
HWY_INLINE Vector Gated(Vector x, Vector y) { return x / (Splat(1) + Exp(hn::Neg(y))); }

HWY_INLINE Vector Tanh(Vector x) {
  const Vector size = hn::Abs(x);
  // Near zero the formula below would cancel. This polynomial has a relative error under 4e-8.
  const Vector near_zero =
      size * Polynomial(x * x, 1, -0.333329574F, 0.133209398F, -0.0526840046F, 0.016458481F);
  const Vector far = Splat(1) - Splat(2) / (Exp(size + size) + Splat(1));
  return hn::CopySignToAbs(hn::IfThenElse(size < Splat(0.55F), near_zero, far), x);
}

// Returns max(x, 0) - |x| * P(X > |x|) for a standard normal X, within 2e-7. The polynomial fits
// the base-2 logarithm of that probability.
HWY_INLINE Vector Gelu(Vector x) {
  const Vector size = hn::Min(hn::Abs(x), Splat(6));
  const Vector log_probability = Polynomial(size, -1, -1.15112768F, -0.459001823F, -0.0531052254F,
                                            0.00788568305F, -0.000711015123F, 2.65737887e-05F);
  const Vector rounded = log_probability + Splat(kRounder);
  const Vector probability =
      Exp2Fraction(log_probability - (rounded - Splat(kRounder))) * PowerOfTwo(rounded);
  return hn::NegMulAdd(size, probability, AtLeast(x, Zeros()));
}

}  // namespace skiff::cpu::kernels::SKIFF_ISA
