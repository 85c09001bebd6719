// Finding which axes a reshape merges or splits, so that strides and transposes can pass through
// it.
#pragma once

#include <vector>

#include "ir/ops.h"

namespace skiff::ir {

// Consecutive axes of the input that hold the same elements as consecutive axes of the result.
struct AxisGroup {
  Axes from;
  Axes to;
};

// The smallest groups that can be proved, in order. Axes of extent 1 are in none. The two shapes
// must have one size.
std::vector<AxisGroup> GroupAxes(const Shape& from, const Shape& to);

Axes NonUnitAxes(const Shape& shape);

}  // namespace skiff::ir
