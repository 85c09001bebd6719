#include "backends/cuda/device.h"

#include "base/check.h"

namespace skiff::cuda {

int AttributeOf(int card, cudaDeviceAttr attribute) {
  int value = 0;
  CheckCuda(cudaDeviceGetAttribute(&value, attribute, card), "asking about the card");
  return value;
}

void CheckCuda(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or a later call would report it again.
  Fail("CUDA failed while {}: {}", doing, cudaGetErrorString(status));
}

DeviceMemory AllocateOnCard(size_t bytes) {
  void* data = nullptr;
  const cudaError_t status = cudaMalloc(&data, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    Fail("the GPU is out of memory: {} MB more were needed", (bytes >> 20) + 1);
  }
  CheckCuda(status, "allocating memory");
  return DeviceMemory(data);
}

UsingCard::UsingCard(int card) : card_(card) {
  CheckCuda(cudaGetDevice(&previous_), "choosing the card");
  CheckCuda(cudaSetDevice(card), "choosing the card");
}

UsingCard::~UsingCard() {
  if (previous_ != card_) cudaSetDevice(previous_);
}

void CheckCard(int card) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  Check(driver != 0, "the GPU cannot be used: no NVIDIA driver is installed");
  Check(driver / 1000 >= CUDART_VERSION / 1000,
        "the GPU cannot be used: the NVIDIA driver is for CUDA {}, and Skiff needs one for CUDA {}",
        driver / 1000, CUDART_VERSION / 1000);
  int count = 0;
  CheckCuda(cudaGetDeviceCount(&count), "looking for a GPU");
  Check(card >= 0 && card < count, "there is no GPU {}: this machine has {}", card, count);
  const int major = AttributeOf(card, cudaDevAttrComputeCapabilityMajor);
  Check(major >= 8, "GPU {} has compute capability {}.{}, and Skiff needs 8.0 (Ampere) or later",
        card, major, AttributeOf(card, cudaDevAttrComputeCapabilityMinor));
}

}  // namespace skiff::cuda
