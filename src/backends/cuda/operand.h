// An operand's forms as the kernels take them.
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

// Whether `data` and each multiple of the strides is at 16 bytes.
bool IsAligned(const Operand& x, std::initializer_list<int64_t> strides);

// With the axes from `column_axis` on as columns, if the strides allow.
std::optional<Matrix> AsMatrix(const Operand& x, int column_axis);
// Of rank 4.
Image AsImage(const Operand& x);

// Fills in each array from its operand, which broadcasts to `shape` or is absent, and returns
// their common space, with axes merged.
struct Placement {
  const Operand& operand;
  Array& array;
};
Space Place(const Sizes& shape, std::initializer_list<Placement> placements);

// Makes the elements of a copy 16 bytes, if its types and strides allow.
bool WidenToVectors(Space& space, Array& in, Array& out);

}  // namespace skiff::cuda
