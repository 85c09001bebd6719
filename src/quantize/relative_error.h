// Sums up the norm of a difference, and that of what was expected.
#pragma once

#include "skiff/tensor.h"

namespace skiff::quantize {

class RelativeError {
 public:
  // The error is infinite after another shape, or another element that is not a finite float32.
  void Add(const Tensor& expected, const Tensor& actual);
  double value() const;

 private:
  double difference_ = 0;
  double size_ = 0;
};

}  // namespace skiff::quantize
