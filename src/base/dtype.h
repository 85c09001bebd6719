// Dispatching from an element type that is known at run time to a C++ type.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "base/check.h"
#include "skiff/tensor.h"

namespace skiff {

constexpr bool IsFloat(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat64 || dtype == DType::kFloat16 ||
         dtype == DType::kBFloat16;
}

// The types of shapes and indices.
constexpr bool IsIndex(DType dtype) { return dtype == DType::kInt64 || dtype == DType::kInt32; }

// Converts as static_cast does, but is defined for every value: a float out of an integer's range
// saturates, and NaN gives the lowest integer.
template <typename To, typename From>
To ConvertElement(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    // Narrow integers wrap around from 32 bits, as they do in Paddle.
    using Wide = std::conditional_t<sizeof(To) == 8, int64_t, int32_t>;
    using Limits = std::numeric_limits<Wide>;
    if (!(value > static_cast<From>(Limits::min()))) return static_cast<To>(Limits::min());
    if (value >= static_cast<From>(Limits::max())) return static_cast<To>(Limits::max());
    return static_cast<To>(static_cast<Wide>(value));
  } else {
    return static_cast<To>(value);
  }
}

// Calls visit(T{}). The 16-bit floats are storage types, with no arithmetic: only casts read them.
template <typename Visitor>
decltype(auto) VisitType(DType dtype, Visitor&& visit) {
  // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type.
  switch (dtype) {
    case DType::kFloat32:
      return visit(float{});
    case DType::kFloat64:
      return visit(double{});
    case DType::kInt64:
      return visit(int64_t{});
    case DType::kInt32:
      return visit(int32_t{});
    case DType::kInt16:
      return visit(int16_t{});
    case DType::kInt8:
      return visit(int8_t{});
    case DType::kUInt8:
      return visit(uint8_t{});
    case DType::kBool:
      return visit(bool{});
    default:
      Fail("there is no arithmetic on {}", NameOf(dtype));
  }
  // NOLINTEND(bugprone-branch-clone)
}

// Calls visit(T{}) with float or double.
template <typename Visitor>
decltype(auto) VisitFloat(DType dtype, Visitor&& visit) {
  if (dtype == DType::kFloat32) return visit(float{});
  Check(dtype == DType::kFloat64, "expected float32 or float64, not {}", NameOf(dtype));
  return visit(double{});
}

// Calls visit(T{}) with an unsigned integer of `bytes` bytes, for code that only moves elements.
template <typename Visitor>
decltype(auto) VisitSize(size_t bytes, Visitor&& visit) {
  if (bytes == 1) return visit(uint8_t{});
  if (bytes == 2) return visit(uint16_t{});
  if (bytes == 4) return visit(uint32_t{});
  return visit(uint64_t{});
}

}  // namespace skiff
