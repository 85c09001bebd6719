// The driver that applies a pass's rule to every node of a graph.
#pragma once

#include <functional>

#include "ir/builder.h"
#include "ir/graph.h"

namespace skiff::passes {

// Returns a value with the same elements as the node's result, or null to keep the node.
using Rule = std::function<ir::Value*(ir::Builder& b, const ir::Node& node)>;

// Offers `rule` each node that has one result and is not constant, in order. A rule sees the
// replacements of the earlier nodes, with their counts of uses up to date, so one sweep carries a
// change through a whole model. The nodes that a rule adds are not offered. Returns whether
// anything changed.
bool Rewrite(ir::Graph& graph, const Rule& rule);

}  // namespace skiff::passes
