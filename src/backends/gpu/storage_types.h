// The element types that GPUs keep, and which float32 buffers hold halves in half precision.
#pragma once

#include <vector>

#include "runtime/layout.h"

namespace skiff::gpu {

// A convolution, a matrix product or attention.
bool IsGemm(const runtime::Operation& operation);

// Whether a GPU keeps all of the node's operands and results: floats, indices and bytes.
bool IsStorable(const ir::Node& node);

// Whether values are rounded to steps on their way to a product. The error of a half would move
// many of them to the next step, so such a partition keeps to fp32.
bool IsQuantized(const runtime::Layout& layout);

// Halves are what passes between convolutions and matrix products. Whatever needs range or exact
// values keeps its type: masks, sums, arithmetic on inputs, and all that follows the last such
// layer.
std::vector<DType> ChooseStorageTypes(const runtime::Layout& layout, bool half);

}  // namespace skiff::gpu
