// Lowers the primitives that sort: top-k, and scatters.
#pragma once

#include "backends/cuda/step.h"

namespace skiff::cuda {

Step Lower(const ir::TopK& op, const ir::Node& node, const Compiler& compiler);
Step Lower(const ir::Scatter& op, const ir::Node& node, const Compiler& compiler);

}  // namespace skiff::cuda
