// Work along one axis of floats.
#pragma once

#include "backends/opencl/call.h"

namespace skiff::opencl {

// Over the axes from `first` to before `end`.
void RunReduce(Call& call, ir::Reduce::Kind kind, int first, int end, const Operand& in,
               const Operand& out);
void RunSoftmax(Call& call, int axis, const Operand& in, const Operand& out);

Step Lower(const ir::Reduce& op, const ir::Node& node, const Compiler& compiler);
Step Lower(const ir::Softmax& op, const ir::Node& node, const Compiler& compiler);
Step Lower(const ir::LayerNorm& op, const ir::Node& node, const Compiler& compiler);
// Only of the one best.
Step Lower(const ir::TopK& op, const ir::Node& node, const Compiler& compiler);

}  // namespace skiff::opencl
