// Which element types the GPUs store, and which float32 buffers hold halves or int8 instead.
#pragma once

#include <optional>
#include <vector>

#include "runtime/layout.h"

namespace skiff::gpu {

// Whether the operation is a convolution, a matrix product or attention.
bool IsGemm(const runtime::Operation& operation);

// Whether a GPU can store all of the node's operands and results: floats, indices and bytes.
bool IsStorable(const ir::Node& node);

// What a device is to compute in.
struct Formats {
  DType floats = DType::kFloat32;  // With float16, GEMMs multiply halves and pass them on.
  bool int8 = false;               // Quantised tensors and layers hold and multiply integers.
};

// With a scale, a buffer of floats holds the int8 numbers of which they are the multiples. Those
// lie in int8 or, where rows of int8 would not be whole vectors, in float16, which holds them
// exactly.
struct StorageType {
  DType dtype = DType::kFloat32;
  float scale = 0;
};

// If the node is an int8 layer that a GEMM can sum exactly, returns the type of its integers.
std::optional<DType> IntegerTypeOf(const ir::Node& node);

// Returns the type in which each operation multiplies floats. Two kinds keep to float32:
// - Those that lead to a top-k whose choice goes on to attention, as a DETR's queries do. The error
//   of a half can change which element comes k-th, and attention would spread that to every result.
// - Quantised layers that the device cannot run on integers, and so simulates.
std::vector<DType> ChooseFloatTypes(const runtime::Layout& layout, const Formats& formats);

// Whether halves keep the precision of a layer's weights: the largest is finite and is a normal
// half, or is zero. If not, the layer multiplies in fp32.
bool FitsHalves(const Tensor& weights);

// Returns the type of each of the layout's storages. Quantised tensors hold integers, if the device
// has int8. In half, the rest of what passes between GEMMs becomes float16. Whatever needs range or
// exact values keeps its type: masks, sums, arithmetic on inputs, coordinates, scores that are
// ranked, and all that follows the last GEMM.
std::vector<StorageType> ChooseStorageTypes(const runtime::Layout& layout, const Formats& formats);

}  // namespace skiff::gpu
