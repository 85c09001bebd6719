// Which of a partition's float32 buffers hold halves when the precision is half.
#pragma once

#include <vector>

#include "runtime/layout.h"

namespace skiff::cuda {

// Whether values are rounded to steps on their way to a product. The error of a half would move
// many of them to the next step, so such a partition keeps to fp32.
bool IsQuantised(const runtime::Layout& layout);

// Halves are what passes between tensor-core layers. Whatever needs range or exact values keeps
// its type: masks, sums, arithmetic on inputs, and all that follows the last such layer.
std::vector<DType> ChooseStorageTypes(const runtime::Layout& layout, bool half);

}  // namespace skiff::cuda
