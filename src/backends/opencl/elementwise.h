// Records epilogues, maps and copies, on which every other step is built.
#pragma once

#include <functional>
#include <span>

#include "backends/gpu/epilogue.h"
#include "backends/gpu/rearrangements.h"
#include "backends/opencl/call.h"

namespace skiff::opencl {

using gpu::Epilogue;
using gpu::EpilogueOp;
using gpu::ResultForm;

// Calls `launch` with the EpilogueArgs for a kernel whose results, after `epilogue`, belong in
// `out`. Then records whatever part of the epilogue did not fit.
void WithEpilogue(Call& call, std::span<const EpilogueOp> epilogue, const ResultForm& form,
                  const Operand& out, const std::function<void(const EpilogueArgs&)>& launch);

// Stores `epilogue` of `x` in `out`. All are floats, and `x` and the operands broadcast to `out`.
void RunMap(Call& call, const Operand& x, std::span<const EpilogueOp> epilogue, const Operand& out);
// Applies one function to operands of any type, with a work item for each element.
void RunFunction(Call& call, const ir::Function& function, std::span<const Operand> in,
                 const Operand& out);
// Copies `from` to `to`, broadcasting it and converting its type as needed.
void RunCopy(Call& call, const Operand& from, const Operand& to);
void RunIota(Call& call, const Operand& out);
void RunExtents(Call& call, const Ints& elements, const Operand& out);
void RunPad(Call& call, const Operand& in, const Sizes& before, ir::Pad::Mode mode, double value,
            const Operand& out);
// `starts` and `indices` are those of gpu::AlignedForGather.
void RunGather(Call& call, const Operand& starts, const gpu::Run& axis, const Operand& indices,
               const Operand& out);
void RunSample(Call& call, const gpu::Sampler& sampler);

// These return dense copies in scratch memory. Padded adds zeros at the far end of each axis.
Operand Densified(Call& call, const Operand& x, DType dtype);
Operand Padded(Call& call, const Operand& x, DType dtype, const Sizes& shape);
// Returns `x`, or a copy if need be, such that the last axis consists of whole, aligned quads.
// Zeros fill the last quad.
Operand InQuads(Call& call, const Operand& x, DType dtype);

}  // namespace skiff::opencl
