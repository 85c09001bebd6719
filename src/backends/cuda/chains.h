// A chain is a few operations of which each reads the one before, and which one kernel may be able
// to run. Whether it does depends on the extents, so each keeps its buffer and can still run alone.
//
// - A first convolution, and its max pool.
// - A narrow depthwise convolution, and the 1x1 one after it: see kernels/separable.cu.
// - An upsampling, and the 1x1 convolution that adds its result, as in a feature pyramid.
// - Up to three 1x1 convolutions around a residual sum: see kernels/gemm_staged.cu.
// - Any operation, and the quantisation of its result, where others read that result as it is.
#pragma once

#include <span>
#include <vector>

#include "backends/cuda/step.h"
#include "backends/gpu/fusion.h"

namespace skiff::cuda {

// Joins bundles of one operation into chains. `floats` are those of gpu::ChooseFloatTypes.
std::vector<gpu::Bundle> JoinChains(const runtime::Layout& layout, std::span<const DType> floats,
                                    std::vector<gpu::Bundle> bundles, const Queue& queue);
// A small addend runs as a step of its own, beside the layers that do not need it. A large one is
// left to its chain, which must be given this step.
Step LowerAddend(const runtime::Operation& operation, const Compiler& compiler);
Step LowerChain(std::span<const runtime::Operation> operations, const Compiler& compiler,
                const Step* addend);

}  // namespace skiff::cuda
