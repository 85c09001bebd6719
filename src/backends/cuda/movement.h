// Launches the kernels that generate, pad, gather and resample elements.
#pragma once

#include "backends/cuda/step.h"
#include "backends/gpu/rearrangements.h"

namespace skiff::cuda {

void RunIota(Call& call, const Operand& out);
void RunExtents(Call& call, const Ints& elements, const Operand& out);
void RunPad(Call& call, const Operand& in, const Sizes& before, ir::Pad::Mode mode, double value,
            const Operand& out);
// `starts` and `indices` are those of gpu::AlignedForGather.
void RunGather(Call& call, const Operand& starts, const Run& axis, const Operand& indices,
               const Operand& out);
void RunSample(Call& call, const gpu::Sampler& sampler);

}  // namespace skiff::cuda
