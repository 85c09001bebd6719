// The CUDA back end is a module of its own, so that the core library needs no driver and stays
// small. This is all that the core asks of it. Both come from one build.
#pragma once

#include <cstddef>
#include <memory>

#include "runtime/backend.h"
#include "skiff/options.h"

namespace skiff::runtime {

class GpuWorkspace : public Workspace {
 public:
  virtual void* stream() const = 0;

  double device_seconds = 0;  // Each partition adds the time of its kernels.
};

class GpuModule {
 public:
  virtual ~GpuModule() = default;

  virtual int CountCards() const = 0;
  // Starts the card's context and loads the kernels, or throws and says what is missing.
  virtual void Open(int card) const = 0;
  virtual std::shared_ptr<void> Allocate(int card, size_t bytes) const = 0;
  // Either side may be host memory.
  virtual void Copy(int card, void* to, const void* from, size_t bytes) const = 0;

  virtual std::unique_ptr<Backend> MakeBackend(const Options& options) const = 0;
  // Before any partition starts. Without a stream, the workspace makes its own.
  virtual GpuWorkspace& Attach(Workspaces& workspaces, int card, void* stream) const = 0;
};

// Throws if it is not installed.
const GpuModule& LoadGpuModule();

}  // namespace skiff::runtime
