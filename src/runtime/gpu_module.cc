// The parts of the native API that are calls into the CUDA module.
#include "runtime/gpu_module.h"

#include <algorithm>
#include <cstring>

#include "base/check.h"
#include "base/integer.h"

namespace skiff {

const runtime::GpuModule& runtime::LoadGpuModule() {
  return static_cast<const GpuModule&>(LoadModule(Device::kCuda));
}

int GpuCount() try { return runtime::LoadGpuModule().CountGpus(); } catch (const Error&) {
  return 0;
}

Tensor Tensor::BorrowOnGpu(DType dtype, const Ints& shape, const void* data, int gpu) {
  Check(gpu >= 0, "there is no GPU {}", gpu);
  Tensor tensor = Borrow(dtype, shape, data);
  tensor.gpu_ = gpu;
  return tensor;
}

void Tensor::ResetOnGpu(DType dtype, const Ints& shape, int gpu) {
  Check(gpu >= 0, "there is no GPU {}", gpu);
  ResetIn(dtype, shape, gpu,
          [](int gpu, size_t bytes) { return runtime::LoadGpuModule().Allocate(gpu, bytes); });
}

void Tensor::CopyTo(void* memory) const {
  if (bytes() == 0) return;
  Check(memory != nullptr, "a tensor's data is a null pointer");
  if (on_gpu()) return runtime::LoadGpuModule().Copy(gpu_, memory, raw(), bytes());
  std::copy_n(static_cast<const std::byte*>(raw()), bytes(), static_cast<std::byte*>(memory));
}

void Tensor::CopyFrom(const void* memory) {
  if (bytes() == 0) return;
  Check(memory != nullptr, "a tensor's data is a null pointer");
  if (on_gpu()) return runtime::LoadGpuModule().Copy(gpu_, raw(), memory, bytes());
  std::memmove(raw(), memory, bytes());
}

Tensor Tensor::ToHost() const {
  if (!on_gpu()) return *this;
  Tensor copy(dtype_, shape_);
  CopyTo(copy.raw());
  copy.lod_ = lod_;
  return copy;
}

Tensor Tensor::ToGpu(int gpu) const {
  if (!defined_ || (on_gpu() && gpu_ == gpu)) return *this;
  Tensor copy;
  copy.ResetOnGpu(dtype_, shape_, gpu);
  runtime::LoadGpuModule().Copy(gpu, copy.raw(), raw(), bytes());
  copy.lod_ = lod_;
  return copy;
}

Tensor Tensor::Clone() const {
  if (!defined_) return {};
  Tensor copy;
  on_gpu() ? copy.ResetOnGpu(dtype_, shape_, gpu_) : copy.Reset(dtype_, shape_);
  CopyTo(copy.raw());
  copy.lod_ = lod_;
  return copy;
}

}  // namespace skiff
