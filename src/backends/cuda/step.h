// A step is one operation of the layout, compiled: a function that launches its kernels for the
// extents of a run. It is called again for each new shape, and once more to record a graph.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "backends/cuda/kernels/loop.h"
#include "backends/cuda/operand.h"
#include "backends/cuda/workspace.h"
#include "backends/gpu/rearrangements.h"
#include "ir/graph.h"
#include "runtime/layout.h"

namespace skiff::cuda {

struct JointLaunches {
  std::vector<MapPart> maps;
  std::vector<LoopProgram> loops;
};

// The layers of a chain (see chains.h) that have been described but not yet launched.
struct HeldLaunches {
  std::vector<GemmArgs> gemms;
  std::optional<FirstLayer> first_layer;
  // These come before the GEMMs.
  std::optional<Depthwise> depthwise;
  std::optional<gpu::Sampler> repetition;
};

// Asks that `from` be rescaled and quantised into `to`, which has the same shape.
struct QuantizedCopy {
  Operand from;
  Operand to;
  Rescale rescale;
  int64_t channels = 0;  // The Rescale's constants have this many elements.
  Quantization quantization;
};

// The operands, queue and memory that a step is given when it launches its kernels.
class Call {
 public:
  // `tables` are this step's own, and last from one call to the next.
  Call(Workspace& workspace, const Queue& queue, const ir::Bindings& bindings,
       std::deque<GrowingBuffer>& tables, const FaultSink& sink)
      : queue(queue), bind(bindings), sink(sink), workspace_(workspace), tables_(tables) {}

  // Returns a dense array that is valid until the step ends.
  Operand Scratch(DType dtype, const Sizes& shape);
  // Copies elements to the device, and returns their address. They must depend on the extents
  // alone, because replaying a graph does not copy them again.
  template <typename T>
  void* Table(const std::vector<T>& elements) {
    return UploadTable(std::as_bytes(std::span(elements)));
  }

  bool uses_scratch() const { return scratch_used_ > 0; }

  const Queue& queue;
  const ir::Bindings& bind;
  const FaultSink sink;
  std::vector<Operand> in;
  std::vector<Operand> out;
  // If this is set, the step lists here those of its last launches that can be shared with others.
  JointLaunches* joint = nullptr;
  // If this is set, a layer that ends its step waits here.
  std::optional<HeldLaunches> held;
  // Steps go through their rows in alternate directions. One that launches an even number of
  // layers, each in its own turn, sets this.
  bool keeps_direction = false;
  // A kernel that writes `from` may make this copy too, and then clears it.
  std::optional<QuantizedCopy> quantized_copy;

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

// The operations that run within another's step. A fault names one by a negative number.
class Culprits {
 public:
  // The first numbers are kept for the operations of the partition's layout, ~0 and on.
  explicit Culprits(size_t operations = 0) : next_(~static_cast<int>(operations)) {}

  void Add(int number, const runtime::StepRecord& record) { records_.emplace(number, record); }
  int Add(const runtime::StepRecord& record) {
    Add(next_, record);
    return next_--;
  }
  const runtime::StepRecord& at(int number) const { return records_.at(number); }

 private:
  std::map<int, runtime::StepRecord> records_;
  int next_;
};

struct Compiler {
  Queue queue;
  DType floats = DType::kFloat32;  // GEMMs multiply floats in this type.
  Constants& constants;
  Culprits& culprits;
  // For each first layer that quantises its input as it reads it, this has the node that it
  // replaces.
  const std::map<const ir::Node*, const ir::Node*>& input_quantizers;
};

struct Step {
  std::function<void(Call&)> launch;
  // The step has packed its second input itself, and reads only that input's shape.
  bool owns_weights = false;
  bool is_unbounded = false;  // It may never end, so the host must watch the time limit.
};

// Whether there are kernels for a node.
bool CanLower(const ir::Node& node);
Step Lower(const runtime::Operation& operation, const Compiler& compiler);
// Lowers independent operations that can share launches. The step's operands are all theirs, in
// order.
Step LowerJointly(std::span<const runtime::Operation> operations, const Compiler& compiler);

}  // namespace skiff::cuda
