// The factories of the int8 kernels. Each takes its first input and its residual as floats or as
// int8, and stores either (storage.h).
#pragma once

#include <memory>

#include "backends/cpu/exec/kernel.h"

namespace skiff::cpu {

// These two run a node that RunsInInt8 (plan.h), and quantise a float input as `input` says.
std::unique_ptr<Kernel> MakeInt8Linear(const Source& source,
                                       const kernels::QuantizationParams& input);
std::unique_ptr<Kernel> MakeInt8Depthwise(const Source& source,
                                          const kernels::QuantizationParams& input);
// Runs a node that CanMapInInt8, such as the product of a squeeze-and-excite block.
std::unique_ptr<Kernel> MakeInt8Map(const Source& source);
// Runs a sum or a mean of int8 over the axes before the last.
std::unique_ptr<Kernel> MakeInt8Reduce(const Source& source);

}  // namespace skiff::cpu
