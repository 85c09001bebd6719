// An array in a GPU's memory whose extents are known, and the algebra of its strides.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "backends/gpu/per_axis.h"

namespace skiff::gpu {

struct Operand {
  void* data = nullptr;           // An address, or a handle where the device has no pointers.
  DType dtype = DType::kFloat32;  // The type in memory, which may be half or int8 for floats.
  Sizes shape;
  Sizes strides;
  bool is_constant = false;
  int64_t offset = 0;  // It counts bytes from the start of the handle's memory.
  float scale = 0;     // As in StorageType.

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return Volume(shape); }
  bool half() const { return dtype == DType::kFloat16; }
  bool holds_floats() const { return dtype == DType::kFloat32 || half() || scale != 0; }

  // `to` must have the same rank as this operand.
  Operand BroadcastTo(const Sizes& to) const;
  Operand WithAxisAt(int axis) const;  // The new axis has the extent 1.
  Operand WithoutAxis(int axis) const;
  Operand WithAxesSwapped(int a, int b) const;
  // Returns a view of the same memory with another shape and other strides.
  Operand Viewed(const Sizes& new_shape, const Sizes& new_strides) const;
};

Operand Dense(void* data, DType dtype, const Sizes& shape);

// Returns an array's size in bytes. Throws if the kernels' 32-bit offsets cannot reach all of it.
int64_t BytesOf(DType dtype, const Sizes& shape);

// A run is one or more adjacent axes whose elements are evenly spaced.
struct Run {
  int64_t extent = 1;
  int64_t stride = 0;
};
// Merges the axes in [first, end) into as few runs as their strides allow, innermost first.
PerAxis<Run> RunsOf(const Operand& x, int first, int end);
// Returns the stride of the axes in [first, end), or nothing unless they merge into one run.
std::optional<int64_t> StrideOf(const Operand& x, int first, int end);

// Merges the axes in [first, end), which must be one run, into `first`. The others get the extent
// 1.
Operand WithAxesMerged(Operand x, int first, int end);
// Views the rows of `x`, counted from `first_axis` on, as the cells of an NHWC image, so that a
// matrix product can run as a 1x1 convolution. Returns nothing if the strides do not allow it.
std::optional<Operand> RowsAsImage(const Operand& x, int first_axis);

// The fewest nested loops that visit a shape in several operands, from the innermost outwards.
struct Loops {
  static constexpr size_t kMaxOperands = 4;
  Sizes extents;
  std::array<Sizes, kMaxOperands> strides;
};
// Each operand must broadcast to `shape`, or have no axes.
Loops MergeLoops(const Sizes& shape, std::span<const Operand* const> operands);

}  // namespace skiff::gpu
