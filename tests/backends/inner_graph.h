// Builds the inner graphs of control flow.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "harness.h"

namespace skiff::testing {

inline std::shared_ptr<ir::Graph> InnerGraph(
    Net& outer, const std::vector<ir::Type>& inputs,
    const std::function<std::vector<Value*>(Net&)>& build) {
  auto graph = std::make_shared<ir::Graph>();
  graph->symbols = outer.graph().symbols;
  for (const ir::Type& type : inputs) graph->AddInput(type);
  Net net(*graph, outer.random()());
  for (Value* output : build(net)) graph->AddOutput(output);
  graph->RemoveUnusedNodes();
  return graph;
}

inline int SymbolCount(Net& n) { return n.graph().symbols->count(); }

}  // namespace skiff::testing
