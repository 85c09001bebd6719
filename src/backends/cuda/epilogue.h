// Elementwise work. As much of a node's epilogue as a Tail can say runs inside the node's kernel;
// the rest follows in kernels of its own.
#pragma once

#include <functional>
#include <vector>

#include "backends/cuda/step.h"
#include "backends/gpu/epilogue.h"

namespace skiff::cuda {

using runtime::Chain;
using runtime::EpilogueOf;
using runtime::Link;
using runtime::ResultForm;

// Calls `launch` with the tail of a kernel whose results, after `chain`, belong in `out`.
void WithTail(Call& call, const Chain& chain, const ResultForm& form, const Operand& out,
              const std::function<void(const Tail&)>& launch);

// On floats. `x` and the operands broadcast to `out`.
void RunChain(Call& call, const Operand& x, std::span<const Link> chain, const Operand& out);
void RunFunction(Call& call, const ir::Function& function, std::span<const Operand> in,
                 const Operand& out);

// Broadcasts and converts.
void RunCopy(Call& call, const Operand& from, const Operand& to);
// A dense copy in scratch memory.
Operand Densified(Call& call, const Operand& x, DType dtype);

}  // namespace skiff::cuda
