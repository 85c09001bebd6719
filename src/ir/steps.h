#pragma once

#include "ir/graph.h"

namespace skiff::ir {

// The node's epilogue, after the node's own function if it is an Elementwise.
inline Epilogue AllSteps(const Node& node) {
  Epilogue steps = node.epilogue;
  if (const auto* elementwise = node.As<Elementwise>())
    steps.insert(steps.begin(), {elementwise->function, node.arity == 2 ? 1 : -1});
  return steps;
}

}  // namespace skiff::ir
