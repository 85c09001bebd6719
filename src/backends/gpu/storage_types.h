// Which element types the GPUs store, and which float32 buffers hold halves in half precision.
#pragma once

#include <vector>

#include "runtime/layout.h"

namespace skiff::gpu {

// Whether the operation is a convolution, a matrix product or attention.
bool IsGemm(const runtime::Operation& operation);

// Whether a GPU can store all of the node's operands and results: floats, indices and bytes.
bool IsStorable(const ir::Node& node);

// Whether values are rounded to integers on their way to a GEMM, as in a quantised model. The error
// of a half would move many of them to the next integer, so such a partition keeps to fp32.
bool IsQuantized(const runtime::Layout& layout);

// Marks the operations that lead to a top-k whose choice goes on to attention, as a DETR's queries
// do. The error of a half can change which element comes k-th, and attention would spread that
// change to every result. So these operations keep to fp32.
std::vector<bool> FindRankingOperations(const runtime::Layout& layout);

// Whether halves keep the precision of a layer's weights: the largest is finite and is a normal
// half, or is zero. If not, the layer multiplies in fp32.
bool FitsHalves(const Tensor& weights);

// Returns the type of each of the layout's storages. With `half`, what passes between GEMMs becomes
// float16. Whatever needs range or exact values keeps its type: masks, sums, arithmetic on inputs,
// coordinates, scores that are ranked, and all that follows the last GEMM.
std::vector<DType> ChooseStorageTypes(const runtime::Layout& layout, bool half);

}  // namespace skiff::gpu
