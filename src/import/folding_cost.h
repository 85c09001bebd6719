// Estimates how long the reference kernels take over constants, in steps of a few nanoseconds.
#pragma once

#include <cstddef>

#include "ir/graph.h"

namespace skiff::import {

// The number of a constant's elements, with an extent of 0 taken as 1.
double Cells(const ir::Value& constant);
// The steps to compute a constant node from its operands. A step writes at most two bytes.
double StepsOf(const ir::Node& node);

struct EvaluationCost {
  size_t nodes = 0;
  double steps = 0;
};
// What reference::Evaluate would have to do now, given what it has cached.
EvaluationCost CostToEvaluate(const ir::Value* constant);

}  // namespace skiff::import
