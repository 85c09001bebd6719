// A step is one operation of the layout, compiled: a function that launches its kernels for the
// extents of a run. It is called again for each new shape, and once more to record a graph.
#pragma once

#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "backends/cuda/operand.h"
#include "backends/cuda/workspace.h"
#include "ir/graph.h"

namespace skiff::cuda {

// The operands, queue and memory that a step is given when it launches its kernels.
class Call {
 public:
  // `tables` are this step's own, and last from one call to the next.
  Call(Workspace& workspace, const Queue& queue, const ir::Bindings& bindings,
       std::deque<GrowingBuffer>& tables, int step)
      : queue(queue),
        bind(bindings),
        sink{&workspace.fault(), step},
        workspace_(workspace),
        tables_(tables) {}

  // Returns a dense array that is valid until the step ends.
  Operand Scratch(DType dtype, const Sizes& shape);
  // Copies elements to the device, and returns their address. They must depend on the extents
  // alone, because replaying a graph does not copy them again.
  template <typename T>
  void* Table(const std::vector<T>& elements) {
    return UploadTable(std::as_bytes(std::span(elements)));
  }

  const Queue& queue;
  const ir::Bindings& bind;
  const FaultSink sink;
  std::vector<Operand> in;
  std::vector<Operand> out;

 private:
  void* UploadTable(std::span<const std::byte> bytes);

  Workspace& workspace_;
  std::deque<GrowingBuffer>& tables_;
  size_t scratch_used_ = 0;
  size_t tables_used_ = 0;
};

// A partition's constants in device memory, which all its sessions share. They are uploaded on the
// compiling thread's own stream.
class Constants {
 public:
  void* Allocate(size_t bytes);
  void* Upload(const Tensor& tensor);
  // Uploads a tensor for a kernel to pack. The next call overwrites it.
  void* Stage(const Tensor& tensor);
  // Waits until all the uploads and the packing have ended.
  void Finish();

 private:
  GrowingBuffer stage_;
  std::vector<DeviceMemory> blocks_;
  std::byte* free_ = nullptr;
  size_t free_bytes_ = 0;
};

struct Compiler {
  Queue queue;
  bool half = false;
  Constants& constants;
};

struct Step {
  std::function<void(Call&)> launch;
  // The step has packed its second input itself, and reads only that input's shape.
  bool owns_weights = false;
};

// Whether there are kernels for a node.
bool CanLower(const ir::Node& node);
Step Lower(const ir::Node& node, const Compiler& compiler);

}  // namespace skiff::cuda
