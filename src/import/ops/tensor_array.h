// Paddle's arrays of tensors. One is a list of values for as long as its length is known at load.
// After that it is packed into two tensors, so that it can be the state of a loop.
#pragma once

#include <vector>

#include "import/expr.h"

namespace skiff::import {

struct TensorArray {
  std::vector<Expr> items;

  // Packed: the items joined along their first axis, so their other extents must agree.
  Expr rows;
  Expr lengths;  // Of each item along that axis.
  bool holds_scalars = false;

  bool is_packed() const { return rows.defined(); }
  Dim size() const { return is_packed() ? lengths.extent(0) : Dim(std::ssize(items)); }
  // An empty list stays as it is: nothing tells its type yet.
  TensorArray Packed() const;
};

class Op;

// The `slice` operator, when its operand is an array.
Expr SliceArray(Op& op);

}  // namespace skiff::import
