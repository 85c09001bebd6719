// The steps that work along axes.
#pragma once

#include "backends/cuda/step.h"

namespace skiff::cuda {

// `args` need only say what the work is.
void RunReduction(Call& call, ReductionArgs args, int axis, const Operand& in, const Operand& out,
              const Operand& indices = {});

// Over the axes from `first` to before `end`, which the result keeps with extent 1.
void RunReduce(Call& call, ir::Reduce::Kind kind, int first, int end, const Operand& in,
               const Operand& out);

Step Lower(const ir::Reduce& op, const ir::Node& node, const Compiler& compiler);
Step Lower(const ir::Scan& op, const ir::Node& node, const Compiler& compiler);
Step Lower(const ir::Softmax& op, const ir::Node& node, const Compiler& compiler);
Step Lower(const ir::LayerNorm& op, const ir::Node& node, const Compiler& compiler);
Step Lower(const ir::TopK& op, const ir::Node& node, const Compiler& compiler);

}  // namespace skiff::cuda
