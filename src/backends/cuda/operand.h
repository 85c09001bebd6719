// An array in device memory whose extents are known, and its forms as kernels take them.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>

#include "backends/cuda/kernels/kernels.h"
#include "backends/cuda/per_axis.h"

namespace skiff::cuda {

struct Operand {
  void* data = nullptr;
  DType dtype = DType::kFloat32;  // As it is stored.
  Sizes shape;
  Sizes strides;
  bool is_constant = false;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return Product(shape); }
  bool half() const { return dtype == DType::kFloat16; }

  // `to` has the same rank.
  Operand BroadcastTo(const Sizes& to) const;
  Operand WithAxisAt(int axis) const;  // Of extent 1.
  Operand WithoutAxis(int axis) const;
  Operand WithAxesSwapped(int a, int b) const;
};

Operand Dense(void* data, DType dtype, const Sizes& shape);

// Throws unless the kernels' 32-bit offsets reach all of an array, and returns its bytes.
int64_t BytesOf(DType dtype, const Sizes& shape);

struct Run {
  int64_t extent = 1;
  int64_t stride = 0;
};
// The axes from `first` to before `end` as few evenly spaced runs, from the innermost outwards.
PerAxis<Run> RunsOf(const Operand& x, int first, int end);
// The stride of those axes, if they are one run.
std::optional<int64_t> StrideOf(const Operand& x, int first, int end);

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
