// An array in a GPU's memory whose extents are known, and the algebra of its strides.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "backends/gpu/per_axis.h"

namespace skiff::gpu {

struct Operand {
  void* data = nullptr;           // An address, or a handle where the device has no pointers.
  DType dtype = DType::kFloat32;  // As it is stored.
  Sizes shape;
  Sizes strides;
  bool is_constant = false;
  int64_t offset = 0;  // In bytes, from the start of what a handle stands for.

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return Volume(shape); }
  bool half() const { return dtype == DType::kFloat16; }

  // `to` has the same rank.
  Operand BroadcastTo(const Sizes& to) const;
  Operand WithAxisAt(int axis) const;  // Of extent 1.
  Operand WithoutAxis(int axis) const;
  Operand WithAxesSwapped(int a, int b) const;
  // The same memory, laid out otherwise.
  Operand Viewed(const Sizes& new_shape, const Sizes& new_strides) const;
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

// With those axes, which are one run, in the first of them.
Operand WithAxesMerged(Operand x, int first, int end);
// The rows of `x` from `first_axis` on, as the cells of an image, if its strides allow.
std::optional<Operand> RowsAsImage(const Operand& x, int first_axis);

// The fewest nested loops that visit a shape in several operands, from the innermost outwards.
struct Loops {
  static constexpr size_t kMaxOperands = 4;
  Sizes extents;
  std::array<Sizes, kMaxOperands> strides;
};
// Each operand broadcasts to `shape`, or has no axes.
Loops MergeLoops(const Sizes& shape, std::span<const Operand* const> operands);

}  // namespace skiff::gpu
