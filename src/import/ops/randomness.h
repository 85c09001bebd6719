// Dropout, which fused operators share with the plain one.
#pragma once

#include "import/op.h"

namespace skiff::import {

// The names of one dropout's attributes.
struct DropoutNames {
  Op::Name probability;
  Op::Name mode;
  Op::Name has_seed;
  Op::Name seed;
};

// Zeroes elements at random if the operator is in training mode, and otherwise at most scales them.
Expr Dropout(const Op& op, const Expr& x, const DropoutNames& names);

// Zeroes each element with this probability, and scales the others to keep the mean.
Expr DropAtRandom(const Op& op, const Expr& x, double probability, int64_t seed = 0);

// Paddle runs protobuf programs with is_test set, whatever they say.
inline bool IsTraining(const Op& op) { return !op.Flag("is_test", true) && op.is_pir(); }

}  // namespace skiff::import
