#pragma once

#include <functional>

#include "ir/builder.h"
#include "ir/graph.h"

namespace skiff::passes {

// Returns a value with the same elements as the node's result, or null to keep the node.
using Rule = std::function<ir::Value*(ir::Builder& b, const ir::Node& node)>;

// Offers each node of one result to `rule`, in order, except constants. A rule sees what was made
// of the earlier nodes, with their counts of uses up to date, so one sweep carries a change through
// a whole model. The nodes that a rule adds are not offered. Returns whether anything changed.
bool Rewrite(ir::Graph& graph, const Rule& rule);

}  // namespace skiff::passes
