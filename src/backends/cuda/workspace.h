// One session's stream and working memory.
#pragma once

#include <cstdint>
#include <deque>

#include "backends/cuda/device.h"
#include "backends/cuda/helper_thread.h"
#include "backends/cuda/kernels/kernels.h"
#include "runtime/gpu_module.h"

namespace skiff::cuda {

using Event = Owned<cudaEvent_t, cudaEventDestroy>;

Event MakeEvent();

// Host memory that the device can write.
using MappedMemory = Owned<void*, cudaFreeHost>;
MappedMemory AllocateMapped(size_t bytes);

using Graph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

// Returns the graph of what `launches` puts on the queue that it is given.
Graph Record(Queue queue, const std::function<void(const Queue&)>& launches);
void Replay(const Queue& queue, const Graph& graph);

// Memory that grows to the largest size asked of it.
struct GrowingBuffer {
  DeviceMemory memory;
  size_t capacity = 0;
};

class Workspace final : public runtime::GpuWorkspace {
 public:
  // If `stream` is null, the workspace makes its own.
  Workspace(int device, void* stream);

  int device() const { return device_; }
  const Queue& queue() const { return queue_; }
  HelperThread& helper_thread() { return helper_thread_; }
  Fault& fault() { return *static_cast<Fault*>(fault_.get()); }

  // Returns at least `bytes` bytes. If the buffer must grow, it loses its contents, and takes no
  // less than `least`.
  std::byte* Reserve(GrowingBuffer& buffer, size_t bytes, size_t least);
  std::byte* ReserveArena(size_t bytes) { return Reserve(arena_, bytes, 16 << 20); }
  std::byte* ReserveScratch(size_t slot, size_t bytes);
  // Changes whenever memory moves, which outdates recorded graphs.
  uint64_t generation() const { return generation_; }

  // StartTimer and StopTimer enclose work on the stream. Wait waits for the stream, and returns the
  // seconds that the device spent on that work.
  void StartTimer();
  void StopTimer();
  double Wait();
  // Stops the loops of a run that has failed, waits for the stream and frees the memory. The caller
  // may then free its tensors, and the next request finds all the memory free.
  void Abandon();

  void* stream() const override { return queue_.stream; }
  void RunOnStream(const std::function<void()>& enqueue) override;
  size_t ReleaseMemory() override;

 private:
  int device_;
  Owned<cudaStream_t, cudaStreamDestroy> own_stream_;
  Queue queue_;
  Event start_;
  Event stop_;
  MappedMemory fault_;
  GrowingBuffer arena_;
  std::deque<GrowingBuffer> scratch_;
  uint64_t generation_ = 1;
  HelperThread helper_thread_;
};

}  // namespace skiff::cuda
