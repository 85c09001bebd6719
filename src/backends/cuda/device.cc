// Checks the driver and the device, and turns CUDA's errors into exceptions.
#include "backends/cuda/device.h"

#include "base/check.h"

namespace skiff::cuda {
namespace {

constexpr int kLeastCapability = 75;

int CapabilityOf(int device) {
  return 10 * AttributeOf(device, cudaDevAttrComputeCapabilityMajor) +
         AttributeOf(device, cudaDevAttrComputeCapabilityMinor);
}

struct ContextFunctions {
  decltype(cuCtxGetCurrent)* get = FromDriver<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  decltype(cuCtxSetCurrent)* set = FromDriver<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
};

const ContextFunctions& Contexts() {
  static const ContextFunctions functions;
  return functions;
}

}  // namespace

int AttributeOf(int device, cudaDeviceAttr attribute) {
  int value = 0;
  CheckCuda(cudaDeviceGetAttribute(&value, attribute, device), "asking about the device");
  return value;
}

void CheckCuda(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // This clears the error, which a later call would report again.
  Fail("CUDA failed while {}: {}", doing, cudaGetErrorString(status));
}

DeviceMemory AllocateOnDevice(size_t bytes) {
  void* data = nullptr;
  const cudaError_t status = cudaMalloc(&data, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    Fail("the GPU is out of memory: {} MB more were needed", (bytes >> 20) + 1);
  }
  CheckCuda(status, "allocating memory");
  return DeviceMemory(data);
}

// These two fail only while the driver shuts down, when no context matters any more.
CUcontext ContextGuard::Current() {
  CUcontext context = nullptr;
  Contexts().get(&context);
  return context;
}

void ContextGuard::Enter(CUcontext context) { Contexts().set(context); }

DeviceGuard::DeviceGuard(int device) { CheckCuda(cudaSetDevice(device), "choosing the device"); }

int DriverVersion() {
  int version = 0;
  cudaDriverGetVersion(&version);
  return version;
}

int CountUsableDevices() {
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess) return 0;
  int usable = 0;
  while (usable < count && CapabilityOf(usable) >= kLeastCapability) ++usable;
  return usable;
}

void CheckDevice(int device) {
  const int driver = DriverVersion();
  Check(driver != 0, "the GPU cannot be used: no NVIDIA driver is installed");
  Check(driver / 1000 >= CUDART_VERSION / 1000,
        "the GPU cannot be used: the NVIDIA driver is for CUDA {}, and Skiff needs one for CUDA {}",
        driver / 1000, CUDART_VERSION / 1000);
  int count = 0;
  CheckCuda(cudaGetDeviceCount(&count), "looking for a GPU");
  Check(device >= 0 && device < count, "there is no GPU {}: this machine has {}", device, count);
  const int capability = CapabilityOf(device);
  Check(capability >= kLeastCapability,
        "GPU {} has compute capability {}.{}, and Skiff needs 7.5 (Turing) or later", device,
        capability / 10, capability % 10);
}

}  // namespace skiff::cuda
