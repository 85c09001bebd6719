// Lowers convolutions, matrix products and attention. All but depthwise convolutions run on tensor
// cores.
#pragma once

#include "backends/cuda/step.h"

namespace skiff::cuda {

Step Lower(const ir::Conv& op, const ir::Node& node, const Compiler& compiler);
Step Lower(const ir::MatMul& op, const ir::Node& node, const Compiler& compiler);
Step Lower(const ir::Attention& op, const ir::Node& node, const Compiler& compiler);

}  // namespace skiff::cuda
