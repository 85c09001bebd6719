// Converts between the element types of Paddle's API and Skiff's.
#pragma once

#include <algorithm>
#include <array>
#include <string>

#include "paddle_tensor.h"
#include "skiff/error.h"
#include "skiff/tensor.h"

namespace paddle_infer::detail {

// These are in the order of DataType.
inline constexpr std::array kNativeTypes = {
    skiff::DType::kFloat32, skiff::DType::kInt64,   skiff::DType::kInt32,
    skiff::DType::kUInt8,   skiff::DType::kInt8,    skiff::DType::kFloat16,
    skiff::DType::kBool,    skiff::DType::kFloat64, skiff::DType::kBFloat16};

inline skiff::DType ToNative(DataType type) { return kNativeTypes.at(type); }

inline DataType FromNative(skiff::DType type) {
  const auto* found = std::ranges::find(kNativeTypes, type);
  if (found == kNativeTypes.end()) {
    throw skiff::Error("Paddle's API has no type for " + std::string(NameOf(type)));
  }
  return static_cast<DataType>(found - kNativeTypes.begin());
}

// Paddle's accessors give writable elements of a constant tensor.
inline void* ElementsOf(const skiff::Tensor& tensor, const std::string& name, DataType type) {
  if (tensor.dtype() != ToNative(type)) {
    throw skiff::Error("the tensor '" + name + "' holds " + std::string(NameOf(tensor.dtype())) +
                       ", not " + std::string(NameOf(ToNative(type))));
  }
  return const_cast<void*>(tensor.raw());
}

}  // namespace paddle_infer::detail
