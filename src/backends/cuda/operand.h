// Converts operands to the structures that the kernels take.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>

#include "backends/cuda/kernels/kernels.h"
#include "backends/gpu/operand.h"

namespace skiff::cuda {

using gpu::BytesOf;
using gpu::Dense;
using gpu::Operand;
using gpu::PerAxis;
using gpu::Run;
using gpu::Sizes;

inline Encoding EncodingOf(const Operand& x) { return {x.dtype, x.scale}; }

// Whether the operand's address and each of `strides` are multiples of so many bytes.
bool IsAligned(const Operand& x, std::initializer_list<int64_t> strides, int bytes = 16);

// Views `x` as a matrix whose columns are the axes from `column_axis` on, if the strides allow.
std::optional<Matrix> AsMatrix(const Operand& x, int column_axis);
// `x` must have rank 4.
Image AsImage(const Operand& x);

// Place fills in each array from its operand, which broadcasts to `shape` or is absent. It returns
// the index space that they share, with as many axes merged as their strides allow.
struct Placement {
  const Operand& operand;
  Array& array;
};
Space Place(const Sizes& shape, std::initializer_list<Placement> placements);

// Rewrites a copy so that each element is a vector of so many bytes. Returns false, and changes
// nothing, if the types or the strides do not allow that.
bool WidenToVectors(Space& space, Array& in, Array& out, int bytes = 16);

}  // namespace skiff::cuda
