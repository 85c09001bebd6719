// Running branches and loops. Each inner graph is a plan of its own, on the same back ends, so an
// iteration whose shapes repeat neither plans nor allocates.
#pragma once

#include <memory>
#include <span>

#include "runtime/backend.h"

namespace skiff::runtime {

// Compiles an If, While or Recur. The stage's inputs and outputs are the node's, in order.
std::unique_ptr<Executable> CompileControlFlow(const ir::Node& node,
                                               std::span<const Backend* const> backends,
                                               int bound_symbols);

}  // namespace skiff::runtime
