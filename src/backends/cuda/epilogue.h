// Launches epilogues, maps and copies. As much of a node's epilogue as EpilogueArgs can hold runs
// inside the node's kernel, and the rest follows in kernels of its own.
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

// An elementwise node that only quantises its first input, perhaps after a Rescale and a clamp.
struct Quantizer {
  Quantization quantization;
  float scale = 0;  // It is that of the result.
  // Unless they are 0, these are the node's inputs that hold the Rescale's constants.
  int scale_input = 0;
  int bias_input = 0;
};
std::optional<Quantizer> AsQuantizer(const ir::Node& node);

// Calls `launch` with the EpilogueArgs for a kernel whose results, after `epilogue`, belong in
// `out`. Then launches whatever part of the epilogue did not fit.
void WithEpilogue(Call& call, const Epilogue& epilogue, const ResultForm& form, const Operand& out,
                  const std::function<void(const EpilogueArgs&)>& launch);

// Stores `epilogue` of `x` in `out`. All are floats, and `x` and the operands broadcast to `out`.
void RunMap(Call& call, const Operand& x, std::span<const EpilogueOp> epilogue, const Operand& out);
// Applies one function to operands of any type, with a thread for each element.
void RunFunction(Call& call, const ir::Function& function, std::span<const Operand> in,
                 const Operand& out);

// Copies `from` to `to`, broadcasting it and converting its type as needed.
void RunCopy(Call& call, const Operand& from, const Operand& to);
// Returns a dense copy of `x` in scratch memory, with this gpu::StorageType.
Operand Densified(Call& call, const Operand& x, DType dtype, float scale = 0);

}  // namespace skiff::cuda
