// Represents Paddle's arrays of tensors. An array is a list of values for as long as its length is
// known at load. After that it is packed into two tensors, so that it can be the state of a loop.
#pragma once

#include <vector>

#include "import/expr.h"

namespace skiff::import {

struct TensorArray {
  std::vector<Expr> items;

  // A packed array has its items joined along their first axis, so their other extents must agree.
  Expr rows;
  Expr ends;  // This vector holds the row at which each item ends.
  bool holds_scalars = false;

  bool is_packed() const { return rows.defined(); }
  Dim size() const { return is_packed() ? ends.extent(0) : Dim(std::ssize(items)); }
  // Returns the packed form. An empty list stays as it is, since its type is not known yet.
  TensorArray Packed() const;
};

class Op;

// Imports the `slice` operator when its operand is an array.
Expr SliceArray(Op& op);

}  // namespace skiff::import
