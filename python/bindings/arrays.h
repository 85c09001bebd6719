// Between Python's arrays and Skiff's tensors. As in Paddle, NumPy holds bfloat16 as uint16.
#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>
#include <string>
#include <vector>

#include "bindings.h"
#include "skiff/tensor.h"

namespace skiff::python {

// Anything with DLPack or the buffer protocol, or that numpy.asarray takes. It keeps that alive.
class InputArray {
 public:
  // `name` is the input's, for errors.
  InputArray(nb::handle object, const std::string& name);

  DType dtype() const { return dtype_; }
  std::vector<int64_t> shape() const;
  // Whether the elements are aligned and in row-major order, so that Skiff can read them in place.
  bool is_dense() const;
  // The card whose memory holds the elements, or -1.
  int gpu() const;
  const void* data() const { return array_.data(); }

  // To host memory, in row-major order.
  void CopyTo(void* target) const;
  // Borrows the elements if it can.
  Tensor ToTensor() const;

 private:
  void GatherFrom(const std::byte* first, void* target) const;

  nb::ndarray<nb::ro> array_;
  DType dtype_;
};

// An array that shares the tensor's elements.
nb::object ToNumpy(const Tensor& tensor);

}  // namespace skiff::python
