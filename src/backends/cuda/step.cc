// Provides the scratch memory, tables and constants that steps use.
#include "backends/cuda/step.h"

#include <algorithm>

namespace skiff::cuda {
namespace {

void* Send(const Tensor& tensor, void* to) {
  CheckCuda(
      cudaMemcpyAsync(to, tensor.raw(), tensor.bytes(), cudaMemcpyDefault, cudaStreamPerThread),
      "copying weights");
  return to;
}

}  // namespace

Operand Call::Scratch(DType dtype, const Sizes& shape) {
  return Dense(workspace_.ReserveScratch(scratch_used_++, BytesOf(dtype, shape)), dtype, shape);
}

void* Call::UploadTable(std::span<const std::byte> bytes) {
  if (tables_used_ == tables_.size()) tables_.emplace_back();
  std::byte* table = workspace_.Reserve(tables_[tables_used_++], bytes.size(), 64 << 10);
  Upload(queue, table, bytes);
  return table;
}

void* Constants::Allocate(size_t bytes) {
  constexpr size_t kBlockBytes = 2 << 20;
  // Kernels read whole vectors, and so a little past the end.
  bytes = RoundUp(bytes + kVectorSize * sizeof(float), 256);
  if (bytes > kBlockBytes / 4) return blocks_.emplace_back(AllocateOnDevice(bytes)).get();
  if (bytes > free_bytes_) {
    free_ = static_cast<std::byte*>(blocks_.emplace_back(AllocateOnDevice(kBlockBytes)).get());
    free_bytes_ = kBlockBytes;
  }
  free_bytes_ -= bytes;
  return free_ + free_bytes_;
}

void* Constants::Upload(const Tensor& tensor) {
  return Send(tensor, Allocate(BytesOf(tensor.dtype(), tensor.shape())));
}

void* Constants::Stage(const Tensor& tensor) {
  const size_t bytes = BytesOf(tensor.dtype(), tensor.shape());
  if (bytes > stage_.capacity) {
    Finish();
    stage_ = {AllocateOnDevice(2 * bytes), 2 * bytes};
  }
  return Send(tensor, stage_.memory.get());
}

void Constants::Finish() {
  CheckCuda(cudaStreamSynchronize(cudaStreamPerThread), "packing weights");
  stage_ = {};
}

}  // namespace skiff::cuda
