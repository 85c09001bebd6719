// Complex numbers exist only while a model is imported: a tensor of them becomes two real ones.
#pragma once

#include "import/op.h"

namespace skiff::import {

struct Complex {
  Expr real;
  Expr imaginary;

  // These convert from and to a tensor with the two parts along its last axis.
  static Complex FromPairs(const Expr& pairs) { return {pairs.At(-1, 0), pairs.At(-1, 1)}; }
  Expr Pairs() const { return Stack({real, imaginary}, -1); }

  Complex Conjugate() const { return {real, -imaginary}; }
  // Applies a function to each part.
  template <typename Function>
  Complex Map(Function function) const {
    return {function(real), function(imaginary)};
  }
};

// A real operand gets imaginary parts of zero.
Complex ComplexInput(const Op& op, Op::Name name = "X");
// Sets the result "Out", and returns what the function of a rule then has to.
Expr SetComplex(const Op& op, const Complex& z);

// If an ordinary operator has complex operands or results, this emits it and returns true, or
// throws because it cannot take them.
bool EmitWithComplexNumbers(Scope& scope, const formats::Operator& source, const Rule& rule);

}  // namespace skiff::import
