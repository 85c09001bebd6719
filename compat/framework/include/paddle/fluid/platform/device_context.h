// Paddle's places and device contexts, which say whether a tensor is on the CPU or on a GPU.
#pragma once

#include "paddle/phi/core/dense_tensor.h"

namespace paddle::platform {

using phi::CPUPlace;  // NOLINT(misc-unused-using-decls)
using phi::Place;
using CUDAPlace = phi::GPUPlace;

inline bool is_gpu_place(const Place& place) { return place.GetDeviceId() >= 0; }
inline bool is_cpu_place(const Place& place) { return !is_gpu_place(place); }

class DeviceContext {
 public:
  explicit DeviceContext(const Place& place = {}) : place_(place) {}

  const Place& GetPlace() const { return place_; }
  // There is nothing to wait for, since every call is synchronous.
  void Wait() const {}

 private:
  Place place_;
};
using CPUDeviceContext = DeviceContext;
using CUDADeviceContext = DeviceContext;

}  // namespace paddle::platform
