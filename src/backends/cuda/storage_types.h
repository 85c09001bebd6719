// Which of a partition's float32 buffers hold halves when the precision is half.
#pragma once

#include <vector>

#include "runtime/layout.h"

namespace skiff::cuda {

// Halves are what passes between tensor-core layers. Whatever needs range or exact values keeps
// its type: masks, sums, arithmetic on inputs, and all that follows the last such layer.
std::vector<DType> ChooseStorageTypes(const runtime::Layout& layout, bool half);

}  // namespace skiff::cuda
