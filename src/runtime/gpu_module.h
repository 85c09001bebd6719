// What the CUDA module offers beyond a back end: streams, and tensors in a GPU's memory.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "regions/sample.h"
#include "runtime/device_module.h"

namespace skiff::runtime {

class GpuWorkspace : public Workspace {
 public:
  virtual void* stream() const = 0;
  // Calls `enqueue` with the session's device as the current one, and waits for the stream.
  virtual void RunOnStream(const std::function<void()>& enqueue) = 0;

  double device_seconds = 0;  // Each partition adds the time of its kernels.
};

class GpuModule : public DeviceModule {
 public:
  virtual int CountGpus() const = 0;
  virtual std::shared_ptr<void> Allocate(int gpu, size_t bytes) const = 0;
  // Either the source or the target may be host memory.
  virtual void Copy(int gpu, void* to, const void* from, size_t bytes) const = 0;
  // Queues the work of SampleRegions.
  virtual void Sample(int gpu, std::span<const regions::Source> sources, const Sampling& sampling,
                      const regions::Batch& batch, void* stream) const = 0;
  virtual void Wait(void* stream) const = 0;

  // Makes the session's workspace, before any partition starts. Without a stream, the workspace
  // makes its own.
  virtual GpuWorkspace& Attach(Workspaces& workspaces, int gpu, void* stream) const = 0;
};

// Throws if it is not installed.
const GpuModule& LoadGpuModule();

}  // namespace skiff::runtime
