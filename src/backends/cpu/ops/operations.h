// The CPU's kernels. backend.cc says which one a node gets, and what strides it takes.
#pragma once

#include <memory>

#include "backends/cpu/exec/kernel.h"

namespace skiff::cpu {

// Conv or MatMul with constant weights, as one matrix product.
std::unique_ptr<Kernel> MakeLinear(Source& source);
// Conv with fewer multiplications, or null where that would not be faster.
std::unique_ptr<Kernel> TryWinograd(Source& source);
// Conv that gathers no windows, or null where that would not be faster.
std::unique_ptr<Kernel> TryDirect(Source& source);
// Whether the Conv has so few channels that TryDirect is sure to take it, and in any strides.
bool IsStem(const ir::Node& conv);
// Whether TryDirect is sure to take the Conv in int8, and from bytes.
bool DirectReadsBytes(const ir::Node& conv);
// Conv with one filter for each channel.
std::unique_ptr<Kernel> MakeDepthwise(Source& source);
bool DepthwiseReadsBytes(const ir::Node& conv);
// MatMul of two operands that are known only at run time.
std::unique_ptr<Kernel> MakeBatchedProduct(Source& source);
std::unique_ptr<Kernel> MakeAttention(Source& source);
// Elementwise, Softmax and Normalize.
std::unique_ptr<Kernel> MakeMap(Source& source);
// Sums, means and maxima over neighbouring axes.
std::unique_ptr<Kernel> MakeReduce(Source& source);
// TopK of one element.
std::unique_ptr<Kernel> MakeArgBest(Source& source);
// Pool, AdaptivePool, Resize, and Pad of an image.
std::unique_ptr<Kernel> MakeSampling(Source& source);
std::unique_ptr<Kernel> MakeDepthToSpace(Source& source);
// From any strides to any strides.
std::unique_ptr<Kernel> MakeCopy();
// Anything, on its reference kernel.
std::unique_ptr<Kernel> MakeFallback(Source& source);

}  // namespace skiff::cpu
