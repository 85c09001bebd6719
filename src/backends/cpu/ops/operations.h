// The factories of the CPU's kernels. backend.cc decides which one a node gets, and which strides
// that kernel accepts.
#pragma once

#include <memory>
#include <optional>

#include "backends/cpu/exec/kernel.h"

namespace skiff::cpu {

// Runs a Conv or a MatMul with constant weights as one GEMM, with im2col if it needs that.
std::unique_ptr<Kernel> MakeLinear(const Source& source);
// Runs a Conv by Winograd's method. Returns null where that would not be faster.
std::unique_ptr<Kernel> TryWinograd(const Source& source);
// Runs a Conv as a GEMM without im2col. Returns null where that would not be faster.
std::unique_ptr<Kernel> TryDirect(const Source& source);
// Estimates TryDirect's time for so many cells of the result, if it would multiply in bf16.
std::optional<double> DirectBf16Cycles(const Source& source, int64_t cells);
// Whether the Conv has as few input channels as a network's first layer. TryDirect always takes
// such a Conv, and in any strides.
bool IsStem(const ir::Node& conv);
// Runs a Conv that has one filter for each channel.
std::unique_ptr<Kernel> MakeDepthwise(const Source& source);
// Runs a Conv whose weights are not constant.
std::unique_ptr<Kernel> MakeComputedConv(const Source& source);
// Runs a MatMul whose right operand is not a constant matrix.
std::unique_ptr<Kernel> MakeBatchedGemm(const Source& source);
std::unique_ptr<Kernel> MakeAttention(const Source& source);
// Runs an Elementwise, a Softmax or a LayerNorm.
std::unique_ptr<Kernel> MakeMap(const Source& source);
// Runs a sum, a mean or a maximum over neighbouring axes.
std::unique_ptr<Kernel> MakeReduce(const Source& source);
// Runs a TopK with k = 1, which is an argmax or an argmin.
std::unique_ptr<Kernel> MakeArgmax(const Source& source);
std::unique_ptr<Kernel> MakeBestClass(const Source& source);
// Runs a Pool, an AdaptivePool, a Resize or a Pad of an image.
std::unique_ptr<Kernel> MakeSampling(const Source& source);
// Runs a SamplePoints.
std::unique_ptr<Kernel> MakePoints(const Source& source);
// Runs a select, a comparison, or the arithmetic or cast of a mask or of indices.
bool IsIndexMap(const ir::Node& node);
std::unique_ptr<Kernel> MakeIndexMap(const Source& source);
std::unique_ptr<Kernel> MakeGather(const Source& source);
// Runs an Nms whose boxes are rectangles.
std::unique_ptr<Kernel> MakeNms(const Source& source);
// Runs a RegionPool.
std::unique_ptr<Kernel> MakeRegions(const Source& source);
std::unique_ptr<Kernel> MakeDepthToSpace(const Source& source);
// Copies a tensor from any strides to any others.
std::unique_ptr<Kernel> MakeCopy();
// Runs any node on its reference kernel.
std::unique_ptr<Kernel> MakeFallback(const Source& source);

}  // namespace skiff::cpu
