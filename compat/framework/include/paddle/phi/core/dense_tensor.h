// The tensor of Paddle's framework and of InfRT.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <numeric>
#include <utility>
#include <vector>

#include "skiff/error.h"
#include "skiff/tensor.h"

namespace phi {

enum class DataType { FLOAT32, FLOAT64, FLOAT16, BFLOAT16, INT64, INT32, INT16, INT8, UINT8, BOOL };
static_assert(static_cast<int>(DataType::BOOL) == static_cast<int>(skiff::DType::kBool));

class Place {
 public:
  Place() = default;
  // Returns -1 for the CPU.
  int GetDeviceId() const { return gpu_; }

 protected:
  explicit Place(int gpu) : gpu_(gpu) {}

 private:
  int gpu_ = -1;
};
class CPUPlace : public Place {};
class GPUPlace : public Place {
 public:
  explicit GPUPlace(int gpu = 0) : Place(gpu) {}
};

// Clients pass an allocator, but Skiff does not use it.
class Allocator {};

class DDim : public std::vector<int64_t> {
 public:
  DDim() = default;
  DDim(std::initializer_list<int64_t> extents) : vector(extents) {}
  explicit DDim(std::vector<int64_t> extents) : vector(std::move(extents)) {}

  int size() const { return static_cast<int>(vector::size()); }
};

inline DDim make_ddim(const std::vector<int64_t>& extents) { return DDim(extents); }
inline std::vector<int64_t> vectorize(const DDim& dims) { return {dims.begin(), dims.end()}; }
inline int64_t product(const DDim& dims) {
  return std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies<>());
}

class DenseTensor {
 public:
  DenseTensor() = default;
  explicit DenseTensor(const skiff::Tensor& native) : dims_(native.shape()), native_(native) {}

  // The elements are kept if their number does not change.
  DenseTensor& Resize(const DDim& dims) {
    dims_ = dims;
    native_ = initialized() && native_.size() == numel() ? native_.Reshaped(dims) : skiff::Tensor();
    return *this;
  }
  const DDim& dims() const { return dims_; }
  int64_t numel() const { return product(dims_); }
  bool initialized() const { return native_.defined(); }
  DataType dtype() const { return static_cast<DataType>(native().dtype()); }
  Place place() const { return native_.on_gpu() ? GPUPlace(native_.gpu()) : Place(); }

  void* AllocateFrom(Allocator*, DataType dtype, size_t /*least_bytes*/ = 0) {
    return Allocate(static_cast<skiff::DType>(dtype), CPUPlace());
  }
  template <typename T>
  T* mutable_data(const Place& place) {
    return static_cast<T*>(Allocate(skiff::DTypeOf<T>(), place));
  }

  void* data() { return const_cast<void*>(native().raw()); }
  const void* data() const { return native().raw(); }
  template <typename T>
  T* data() {
    return const_cast<T*>(native().data<T>());
  }
  template <typename T>
  const T* data() const {
    return native().data<T>();
  }

  const skiff::Tensor& native() const {
    if (!initialized()) throw skiff::Error("a tensor has no elements: allocate it after Resize");
    return native_;
  }

 private:
  void* Allocate(skiff::DType dtype, const Place& place) {
    const int gpu = place.GetDeviceId();
    if (!initialized() || native_.dtype() != dtype || native_.gpu() != gpu) {
      gpu < 0 ? native_.Reset(dtype, dims_) : native_.ResetOnGpu(dtype, dims_, gpu);
    }
    return native_.raw();
  }

  DDim dims_;
  skiff::Tensor native_;
};

}  // namespace phi
