// Lowers convolutions, matrix products and attention. These steps run their nodes' epilogues
// themselves.
#pragma once

#include "backends/opencl/call.h"

namespace skiff::opencl {

Step Lower(const ir::Conv& op, const ir::Node& node, const Compiler& compiler);
Step Lower(const ir::MatMul& op, const ir::Node& node, const Compiler& compiler);
Step Lower(const ir::Attention& op, const ir::Node& node, const Compiler& compiler);

}  // namespace skiff::opencl
