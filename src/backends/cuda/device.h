// The CUDA runtime, with errors as exceptions and handles that free themselves.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <type_traits>

namespace skiff::cuda {

// Throws Error, saying what it was doing, unless `status` is success.
void CheckCuda(cudaError_t status, const char* doing);

// Looks up a function of the driver. The module does not link the driver, so that it also loads on
// a machine that has none.
template <typename Function>
Function* FromDriver(const char* name) {
  void* function = nullptr;
  CheckCuda(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault),
            "looking into the driver");
  return reinterpret_cast<Function*>(function);
}

template <typename Handle, cudaError_t (*kDestroy)(Handle)>
struct Destroyer {
  void operator()(Handle handle) const { kDestroy(handle); }
};
template <typename Handle, cudaError_t (*kDestroy)(Handle)>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Handle, kDestroy>>;

using DeviceMemory = Owned<void*, cudaFree>;
// Allocates on the thread's current device.
DeviceMemory AllocateOnDevice(size_t bytes);

// Makes a device the thread's current one, and restores the previous one when it is destroyed.
class DeviceGuard {
 public:
  explicit DeviceGuard(int device);
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard();

 private:
  int device_;
  int previous_ = 0;
};

// Throws, saying what is missing, unless the device is there and the kernels run on it.
void CheckDevice(int device);

int AttributeOf(int device, cudaDeviceAttr attribute);

}  // namespace skiff::cuda
