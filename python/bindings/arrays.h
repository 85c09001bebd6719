// Converts between Python's arrays and Skiff's tensors. As in Paddle, NumPy holds bfloat16 as
// uint16.
#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>
#include <string>
#include <vector>

#include "bindings.h"
#include "skiff/tensor.h"

namespace skiff::python {

// Wraps any object that has DLPack or the buffer protocol, or that numpy.asarray takes, and keeps
// it alive.
class InputArray {
 public:
  // Error messages call the input by `name`.
  InputArray(nb::handle object, const std::string& name);

  DType dtype() const { return dtype_; }
  std::vector<int64_t> shape() const;
  int64_t stride(size_t axis) const { return array_.stride(axis); }  // In elements.
  // Tells whether the elements are aligned and in row-major order, so that Skiff can read them in
  // place.
  bool is_dense() const;
  // Returns the index of the GPU whose memory holds the elements, or -1 for the host.
  int gpu() const;
  const void* data() const { return array_.data(); }

  // Copies the elements to host memory, in row-major order.
  void CopyTo(void* target) const;
  // Borrows the elements if it can.
  Tensor ToTensor() const;

 private:
  void GatherFrom(const std::byte* first, void* target) const;

  nb::ndarray<nb::ro> array_;
  DType dtype_;
};

// Tells whether the object has elements of its own that others may write to.
bool IsWritable(nb::handle object);

// Returns an array that shares the tensor's elements.
nb::object ToNumpy(Tensor tensor);
// Does the same for a tensor on a GPU, with an object that has `__dlpack__`.
nb::object ToDlpack(Tensor tensor);

}  // namespace skiff::python
