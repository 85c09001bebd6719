// Elementwise work. As much of a node's epilogue as a Tail can say runs inside the node's kernel;
// the rest follows in kernels of its own.
#pragma once

#include <functional>
#include <vector>

#include "backends/cuda/step.h"
#include "backends/gpu/epilogue.h"

namespace skiff::cuda {

using gpu::Epilogue;
using gpu::EpilogueOf;
using gpu::EpilogueOp;
using gpu::ResultForm;

// Calls `launch` with the tail of a kernel whose results, after `chain`, belong in `out`.
void WithEpilogue(Call& call, const Epilogue& epilogue, const ResultForm& form, const Operand& out,
              const std::function<void(const EpilogueArgs&)>& launch);

// On floats. `x` and the operands broadcast to `out`.
void RunMap(Call& call, const Operand& x, std::span<const EpilogueOp> epilogue, const Operand& out);
void RunFunction(Call& call, const ir::Function& function, std::span<const Operand> in,
                 const Operand& out);

// Broadcasts and converts.
void RunCopy(Call& call, const Operand& from, const Operand& to);
// A dense copy in scratch memory.
Operand Densified(Call& call, const Operand& x, DType dtype);

}  // namespace skiff::cuda
