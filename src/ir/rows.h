// Proves that a graph treats the rows of its first axis independently, so that the requests of
// different callers may share a run.
#pragma once

#include "ir/graph.h"

namespace skiff::ir {

// True only if, for inputs that all have n > 0 rows, each output consists of n equal blocks along
// its first axis, and block i is what row i would give alone. Nor may n decide whether the graph's
// requirements hold. The extents of the inputs must be symbols, as they are after import.
bool KeepsRowsApart(const Graph& graph);

}  // namespace skiff::ir
