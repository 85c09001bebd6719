// A device cannot read pageable host memory, so the driver passes it through a pinned staging
// buffer, at the speed of one core. Large copies therefore go through a few threads with a staging
// buffer each, which together fill the bus.
#include "backends/cuda/transfer.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <map>
#include <mutex>

#include "backends/cuda/device.h"
#include "base/integer.h"
#include "base/thread_pool.h"
#include "skiff/options.h"

namespace skiff::cuda {
namespace {

constexpr int kThreads = 4;
constexpr int64_t kBufferBytes = 1 << 20;
constexpr size_t kLeastBytes = 2 << 20;  // The driver is as quick for smaller copies.

class StagingBuffers {
 public:
  explicit StagingBuffers(int device) : device_(device) {
    void* buffers = nullptr;
    CheckCuda(cudaMallocHost(&buffers, kThreads * kBufferBytes), "allocating host memory");
    buffers_.reset(buffers);
    for (auto& owner : streams_) {
      cudaStream_t stream = nullptr;
      CheckCuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream");
      owner.reset(stream);
    }
  }

  // Returns false, and copies nothing, if the buffers are busy with another caller's copy.
  bool TryCopy(std::byte* to, const std::byte* from, int64_t bytes, bool to_device) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return false;
    const int64_t share = CeilDiv(bytes, RoundUp(CeilDiv(bytes, kBufferBytes), kThreads));
    const int64_t part_bytes = RoundUp(share, kAlignment);
    std::atomic<cudaError_t> failure = cudaSuccess;
    pool_.Run(CeilDiv(bytes, part_bytes), [&](int64_t part, int thread) {
      const int64_t at = part * part_bytes;
      const cudaError_t status =
          CopyPart(to + at, from + at, std::min(part_bytes, bytes - at), to_device, thread);
      if (status != cudaSuccess) failure = status;
    });
    CheckCuda(failure, "copying a tensor");
    return true;
  }

 private:
  cudaError_t CopyPart(void* to, const void* from, size_t bytes, bool to_device, int thread) const {
    void* buffer = static_cast<std::byte*>(buffers_.get()) + thread * kBufferBytes;
    cudaStream_t stream = streams_[thread].get();
    if (to_device) std::memcpy(buffer, from, bytes);
    cudaError_t status = cudaSetDevice(device_);
    if (status == cudaSuccess)
      status = cudaMemcpyAsync(to_device ? to : buffer, to_device ? buffer : from, bytes,
                               cudaMemcpyDefault, stream);
    if (status == cudaSuccess) status = cudaStreamSynchronize(stream);
    if (!to_device) std::memcpy(to, buffer, bytes);
    return status;
  }

  int device_;
  Owned<void*, cudaFreeHost> buffers_;
  std::array<Owned<cudaStream_t, cudaStreamDestroy>, kThreads> streams_;
  std::mutex mutex_;
  ThreadPool pool_{kThreads, 0};  // Spinning between copies gains nothing.
};

// Returns the current device's staging buffers, which all sessions share.
StagingBuffers& SharedStagingBuffers() {
  // They are never destroyed: at exit the driver may have gone first, and after a fork the threads
  // have.
  static auto& by_device = *new std::map<int, StagingBuffers>;
  static std::mutex mutex;
  int device = 0;
  CheckCuda(cudaGetDevice(&device), "choosing the device");
  const std::scoped_lock lock(mutex);
  return by_device.try_emplace(device, device).first->second;
}

cudaMemoryType TypeOf(const void* memory) {
  cudaPointerAttributes attributes{};
  CheckCuda(cudaPointerGetAttributes(&attributes, memory), "copying a tensor");
  return attributes.type;
}

bool TryStagedCopy(void* to, const void* from, size_t bytes, cudaStream_t stream) {
  static const bool has_cores = AvailableThreads() >= kThreads;
  if (bytes < kLeastBytes || !has_cores) return false;
  const std::pair types = {TypeOf(from), TypeOf(to)};
  const bool to_device = types == std::pair{cudaMemoryTypeUnregistered, cudaMemoryTypeDevice};
  if (!to_device && types != std::pair{cudaMemoryTypeDevice, cudaMemoryTypeUnregistered})
    return false;
  CheckCuda(cudaStreamSynchronize(stream), "running");
  return SharedStagingBuffers().TryCopy(static_cast<std::byte*>(to),
                                        static_cast<const std::byte*>(from),
                                        static_cast<int64_t>(bytes), to_device);
}

}  // namespace

void Transfer(void* to, const void* from, size_t bytes, cudaStream_t stream) {
  if (bytes == 0 || TryStagedCopy(to, from, bytes, stream)) return;
  CheckCuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copying a tensor");
}

}  // namespace skiff::cuda
