// Tells depthwise convolutions from others, for the back ends that have a kernel for them.
#pragma once

#include "ir/graph.h"

namespace skiff::ir {

// Whether each of several groups has one input channel and one output channel.
inline bool IsDepthwise(const Conv& op, const Node& node) {
  const Shape& filters = node.inputs[1]->shape;
  return op.groups > 1 && filters[0] == op.groups && filters[1] == 1;
}

}  // namespace skiff::ir
