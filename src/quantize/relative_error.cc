#include "quantize/relative_error.h"

#include <cmath>
#include <cstring>
#include <span>

namespace skiff::quantize {

void RelativeError::Add(const Tensor& expected, const Tensor& actual) {
  if (expected.shape() != actual.shape() || expected.dtype() != actual.dtype()) {
    difference_ = INFINITY;
    return;
  }
  if (expected.dtype() != DType::kFloat32) {
    if (expected.size() > 0 && std::memcmp(expected.raw(), actual.raw(), expected.bytes()) != 0)
      difference_ = INFINITY;
    return;
  }
  const auto* other = actual.data<float>();
  for (const float x : std::span(expected.data<float>(), expected.size())) {
    const double y = *other++;
    if (std::isfinite(x) && std::isfinite(y)) {
      difference_ += (x - y) * (x - y);
      size_ += double{x} * x;
    } else if (x != y && !(std::isnan(x) && std::isnan(y))) {
      difference_ = INFINITY;
    }
  }
}

double RelativeError::value() const {
  return difference_ == 0 ? 0 : std::sqrt(difference_ / size_);
}

}  // namespace skiff::quantize
