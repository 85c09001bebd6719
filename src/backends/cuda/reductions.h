// Lowers the primitives that work along axes: reductions, scans, softmax and LayerNorm.
#pragma once

#include "backends/cuda/step.h"
#include "backends/gpu/excite.h"

namespace skiff::cuda {

// Launches a kernel along `axis`. The caller sets `work` and `kind` in `args`, and this sets the
// rest.
void RunReduction(Call& call, ReductionArgs args, int axis, const Operand& in, const Operand& out,
                  const Operand& indices = {});

// Reduces the axes in [first, end), which the result keeps with the extent 1.
void RunReduce(Call& call, ir::Reduce::Kind kind, int first, int end, const Operand& in,
               const Operand& out);
void RunSoftmax(Call& call, int axis, const Operand& in, const Operand& out);

Step Lower(const gpu::ExciteOp& op, const Compiler& compiler);
Step Lower(const ir::Scan& op, const ir::Node& node, const Compiler& compiler);
Step Lower(const ir::BestClass& op, const ir::Node& node, const Compiler& compiler);
Step Lower(const ir::LayerNorm& op, const ir::Node& node, const Compiler& compiler);

}  // namespace skiff::cuda
