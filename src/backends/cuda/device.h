// The CUDA runtime, with errors as exceptions and handles that free themselves.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <type_traits>

namespace skiff::cuda {

// Throws Error, saying what it was doing, unless `status` is success.
void CheckCuda(cudaError_t status, const char* doing);

// Looks up a function of the driver. The module does not link the driver, so that it also loads on
// a machine that has none. `version` is the CUDA release whose form of the function is wanted.
template <typename Function>
Function* FromDriver(const char* name, int version = 12000) {
  void* function = nullptr;
  CheckCuda(cudaGetDriverEntryPointByVersion(name, &function, version, cudaEnableDefault),
            "looking into the driver");
  return reinterpret_cast<Function*>(function);
}

// Puts the thread's current context back when it is destroyed, even if there was none. Restoring
// the runtime's current device instead would make a context on device 0, which takes much of its
// memory.
class ContextGuard {
 public:
  ContextGuard() : previous_(Current()) {}
  ContextGuard(const ContextGuard&) = delete;
  ContextGuard& operator=(const ContextGuard&) = delete;
  ~ContextGuard() { Enter(previous_); }

  static CUcontext Current();
  static void Enter(CUcontext context);

 private:
  CUcontext previous_;
};

// Owns a handle of the current context, and destroys it in that context, on whichever thread.
template <typename Handle, cudaError_t (*kDestroy)(Handle)>
class Owned {
 public:
  Owned() = default;
  explicit Owned(Handle handle) : handle_(handle, Destroyer{ContextGuard::Current()}) {}

  Handle get() const { return handle_.get(); }
  void reset(Handle handle) { *this = Owned(handle); }

 private:
  struct Destroyer {
    void operator()(Handle handle) const {
      const ContextGuard guard;
      ContextGuard::Enter(context);
      kDestroy(handle);
    }
    CUcontext context;
  };
  std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer> handle_;
};

using DeviceMemory = Owned<void*, cudaFree>;
// Allocates on the thread's current device.
DeviceMemory AllocateOnDevice(size_t bytes);

// Makes a device the thread's current one, until it is destroyed.
class DeviceGuard {
 public:
  explicit DeviceGuard(int device);

 private:
  ContextGuard context_;
};

// Throws, saying what is missing, unless the device is there and the kernels run on it.
void CheckDevice(int device);

// Counts the devices before the first one that the kernels do not run on, so that every number
// below the count is usable. CUDA numbers the fastest first. This makes no context.
int CountUsableDevices();

// Returns the CUDA release that the driver is for, such as 12030, or 0 if there is no driver.
int DriverVersion();
int AttributeOf(int device, cudaDeviceAttr attribute);

}  // namespace skiff::cuda
