// Computes only the part of a large generated constant that a slice keeps. A model may build a mask
// or a table for its longest request, and cut out what each request needs.
#pragma once

#include <functional>

#include "ir/graph.h"

namespace skiff::import {

// Moves slices up through the constants for which `is_large` holds. Where a slice depends on the
// request, its part is then computed in the run.
void NarrowSlicedConstants(ir::Graph& graph, const std::function<bool(const ir::Value&)>& is_large);

}  // namespace skiff::import
