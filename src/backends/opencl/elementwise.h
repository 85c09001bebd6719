// Epilogues, maps and copies: what every other step is built on.
#pragma once

#include <functional>
#include <span>

#include "backends/gpu/epilogue.h"
#include "backends/opencl/call.h"

namespace skiff::opencl {

using gpu::Epilogue;
using gpu::EpilogueOp;
using gpu::ResultForm;

// Calls `launch` with the tail of a kernel whose results, after `chain`, belong in `out`.
void WithEpilogue(Call& call, std::span<const EpilogueOp> epilogue, const ResultForm& form, const Operand& out,
              const std::function<void(const EpilogueArgs&)>& launch);

// On floats. `x` and the operands broadcast to `out`.
void RunMap(Call& call, const Operand& x, std::span<const EpilogueOp> epilogue, const Operand& out);
// On any type, and element by element.
void RunFunction(Call& call, const ir::Function& function, std::span<const Operand> in,
                 const Operand& out);
// Broadcasts and converts.
void RunCopy(Call& call, const Operand& from, const Operand& to);
void RunIota(Call& call, const Operand& out);
// `constant` has one element.
void RunPad(Call& call, const Operand& in, const Sizes& before, ir::Pad::Mode mode,
            const Operand& constant, const Operand& out);

// Dense copies in scratch memory. The second has zeros at the far end of each axis.
Operand Densified(Call& call, const Operand& x, DType dtype);
Operand Padded(Call& call, const Operand& x, DType dtype, const Sizes& shape);
// `x` or a copy, of which the last axis is whole, aligned quads. Zeros fill the last of them.
Operand InQuads(Call& call, const Operand& x, DType dtype);

}  // namespace skiff::opencl
