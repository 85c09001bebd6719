// Creates a session's stream, and grows its device memory.
#include "backends/cuda/workspace.h"

#include <algorithm>
#include <utility>

#include "base/memory.h"

namespace skiff::cuda {

Event MakeEvent() {
  cudaEvent_t event = nullptr;
  CheckCuda(cudaEventCreate(&event), "making an event");
  return Event(event);
}

MappedMemory AllocateMapped(size_t bytes) {
  void* mapped = nullptr;
  CheckCuda(cudaHostAlloc(&mapped, bytes, cudaHostAllocMapped), "allocating host memory");
  return MappedMemory(mapped);
}

Graph Record(Queue queue, const std::function<void(const Queue&)>& launches) {
  Recording recording;
  CheckCuda(cudaGraphCreate(&recording.graph, 0), "making a graph");
  const Owned<cudaGraph_t, cudaGraphDestroy> owner(recording.graph);
  queue.recording = &recording;
  launches(queue);
  cudaGraphExec_t graph = nullptr;
  CheckCuda(cudaGraphInstantiate(&graph, recording.graph), "making a graph");
  return Graph(graph);
}

void Replay(const Queue& queue, const Graph& graph) {
  CheckCuda(cudaGraphLaunch(graph.get(), queue.stream), "launching a graph");
}

Workspace::Workspace(int device, void* stream) : device_(device) {
  const DeviceGuard guard(device);
  queue_ = QueueOf(device, static_cast<cudaStream_t>(stream));
  if (stream == nullptr) {
    // This stream waits for the default stream, where callers' own kernels go unless they choose
    // another.
    CheckCuda(cudaStreamCreate(&queue_.stream), "making a stream");
    own_stream_.reset(queue_.stream);
  }
  start_ = MakeEvent();
  stop_ = MakeEvent();
  fault_ = AllocateMapped(sizeof(Fault));
}

std::byte* Workspace::Reserve(GrowingBuffer& buffer, size_t bytes, size_t least) {
  if (bytes > buffer.capacity) {
    // Moving a buffer stalls the whole device, so it gets room for a somewhat larger shape.
    const size_t capacity =
        std::max(least, buffer.capacity > 0 ? WithRoomToGrow(bytes) : WithRoomToGrowOnGpu(bytes));
    if (buffer.capacity > 0) CheckCuda(cudaStreamSynchronize(queue_.stream), "running");
    ++generation_;
    buffer = {};
    buffer = {AllocateOnDevice(capacity), capacity};
  }
  return static_cast<std::byte*>(buffer.memory.get());
}

std::byte* Workspace::ReserveScratch(size_t slot, size_t bytes) {
  if (slot >= scratch_.size()) scratch_.resize(slot + 1);
  return Reserve(scratch_[slot], bytes, 2 << 20);
}

void Workspace::StartTimer() { CheckCuda(cudaEventRecord(start_.get(), queue_.stream), "timing"); }
void Workspace::StopTimer() { CheckCuda(cudaEventRecord(stop_.get(), queue_.stream), "timing"); }

double Workspace::Wait() {
  CheckCuda(cudaStreamSynchronize(queue_.stream), "running");
  float milliseconds = 0;
  CheckCuda(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "timing");
  device_seconds += milliseconds / 1e3;
  return milliseconds / 1e3;
}

void Workspace::Abandon() {
  fault().kind = Fault::Kind::kStopped;
  cudaStreamSynchronize(queue_.stream);
  ReleaseMemory();
}

void Workspace::RunOnStream(const std::function<void()>& enqueue) {
  const DeviceGuard guard(device_);
  StartTimer();
  try {
    enqueue();
  } catch (...) {
    // The tensors are freed next, so nothing may still be working on them.
    cudaStreamSynchronize(queue_.stream);
    throw;
  }
  StopTimer();
  Wait();
}

size_t Workspace::ReleaseMemory() {
  const DeviceGuard guard(device_);
  size_t bytes = std::exchange(arena_, {}).capacity;
  for (const GrowingBuffer& buffer : scratch_) bytes += buffer.capacity;
  scratch_.clear();
  ++generation_;
  return bytes;
}

}  // namespace skiff::cuda
