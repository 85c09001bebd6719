// The rules that have changed between Paddle's releases. A program follows the release that wrote
// it, whatever its format.
#pragma once

#include "import/op.h"

namespace skiff::import {

// Halves used to go away from zero, and now go to the even neighbour.
inline Expr RoundAsRoundDoes(const Op& op, const Expr& x) {
  return op.IsSince(3, 1) ? x.Apply(Fn::kRoundEven) : RoundHalfAway(x);
}
inline Expr RoundAsGridSampleDoes(const Op& op, const Expr& x) {
  return op.IsSince(3, 2) ? x.Apply(Fn::kRoundEven) : RoundHalfAway(x);
}

// hardshrink used to zero a value that equals its threshold.
inline bool KeepsValuesAtThreshold(const Op& op) { return op.IsSince(3, 1); }

// For two releases, the floor and the ceiling of an integer were floats.
inline bool FloorsToFloat(const Op& op) { return op.IsSince(3, 0) && !op.IsSince(3, 2); }

// The mean of integers in put_along_axis used to be truncated.
inline bool FloorsScatteredMeans(const Op& op) { return op.IsSince(3, 3); }

// A backward slice used to write its open end as -1, which now is the last element as in Python.
inline bool SlicesAsPython(const Op& op) { return op.IsSince(3, 0); }

// A 0 in the new shape of an empty tensor used to copy the input's extent, and now is an extent.
inline bool ReshapesToZero(const Op& op) { return op.IsSince(3, 0); }

// An interpolation's scale used to be a float.
inline bool ScalesInDouble(const Op& op) { return op.IsSince(3, 3); }

// An interpolation to one cell samples the start of the axis. Along one or three axes, it now
// samples the middle.
inline bool SamplesLoneCell(const Op& op, size_t axes) { return op.IsSince(3, 3) && axes != 2; }

}  // namespace skiff::import
