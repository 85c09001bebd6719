// What the imports of mathematical functions share.
#pragma once

#include "base/dtype.h"
#include "import/op.h"

namespace skiff::import {

// Returns the operand, as float32 if it holds integers.
inline Expr RealInput(const Op& op) {
  const Expr x = op.Input("X|x");
  return IsFloat(x.dtype()) ? x : x.Cast(DType::kFloat32);
}

template <Fn kFunction>
Expr Plain(Op& op) {
  return RealInput(op).Apply(kFunction);
}

inline Expr Truncate(const Expr& x) { return Select(x < 0, x.Apply(Fn::kCeil), Floor(x)); }

}  // namespace skiff::import
