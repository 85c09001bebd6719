// Lowers the primitives that work along an axis of floats: reductions, softmax, LayerNorm and
// top-1. A "line" is the elements along that axis.
#pragma once

#include "backends/opencl/call.h"

namespace skiff::opencl {

// Reduces the axes in [first, end).
void RunReduce(Call& call, ir::Reduce::Kind kind, int first, int end, const Operand& in,
               const Operand& out);
void RunSoftmax(Call& call, int axis, const Operand& in, const Operand& out);

Step Lower(const ir::LayerNorm& op, const ir::Node& node, const Compiler& compiler);
Step Lower(const ir::TopK& op, const ir::Node& node, const Compiler& compiler);

}  // namespace skiff::opencl
