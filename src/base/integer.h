// Integer arithmetic on extents.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/check.h"

namespace skiff {

using Ints = std::vector<int64_t>;

// These two need a >= 0 and b > 0.
constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t multiple) { return CeilDiv(a, multiple) * multiple; }

constexpr int64_t FloorDiv(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

inline int64_t CheckedAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  Check(!__builtin_add_overflow(a, b, &sum), "a size overflows 64 bits");
  return sum;
}

inline int64_t CheckedMultiply(int64_t a, int64_t b) {
  int64_t product = 0;
  Check(!__builtin_mul_overflow(a, b, &product), "a size overflows 64 bits");
  return product;
}

// The number of elements of a tensor with these extents. Throws if it overflows.
inline int64_t Volume(std::span<const int64_t> extents) {
  int64_t product = 1;
  for (int64_t extent : extents) product = CheckedMultiply(product, extent);
  return product;
}

// The row-major strides of `shape`, in elements. T is int64_t or a symbolic extent.
template <typename T>
std::vector<T> DenseStrides(const std::vector<T>& shape) {
  std::vector<T> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  }
  return strides;
}

}  // namespace skiff
