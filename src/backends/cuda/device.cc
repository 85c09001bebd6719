// Checks the driver and the device, and turns CUDA's errors into exceptions.
#include "backends/cuda/device.h"

#include "base/check.h"

namespace skiff::cuda {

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

DeviceGuard::DeviceGuard(int device) : device_(device) {
  CheckCuda(cudaGetDevice(&previous_), "choosing the device");
  CheckCuda(cudaSetDevice(device), "choosing the device");
}

DeviceGuard::~DeviceGuard() {
  if (previous_ != device_) cudaSetDevice(previous_);
}

void CheckDevice(int device) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  Check(driver != 0, "the GPU cannot be used: no NVIDIA driver is installed");
  Check(driver / 1000 >= CUDART_VERSION / 1000,
        "the GPU cannot be used: the NVIDIA driver is for CUDA {}, and Skiff needs one for CUDA {}",
        driver / 1000, CUDART_VERSION / 1000);
  int count = 0;
  CheckCuda(cudaGetDeviceCount(&count), "looking for a GPU");
  Check(device >= 0 && device < count, "there is no GPU {}: this machine has {}", device, count);
  const int major = AttributeOf(device, cudaDevAttrComputeCapabilityMajor);
  Check(major >= 8, "GPU {} has compute capability {}.{}, and Skiff needs 8.0 (Ampere) or later",
        device, major, AttributeOf(device, cudaDevAttrComputeCapabilityMinor));
}

}  // namespace skiff::cuda
