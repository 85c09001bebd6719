// A partition that is compiled for a CUDA device, and the launching of its steps.
#pragma once

#include <deque>
#include <vector>

#include "backends/cuda/step.h"
#include "backends/gpu/schedule.h"
#include "runtime/deadline.h"

namespace skiff::cuda {

// All of a model's sessions share this.
struct CompiledPartition {
  CompiledPartition(const runtime::Partition& partition, const Options& options);

  // Throws the error that one of its kernels reported, if there is one.
  void ThrowIf(const Fault& fault) const;

  int device;
  Constants constants;
  gpu::Schedule schedule;
  std::vector<Step> steps;  // There is one for each task.
  Culprits culprits;
  bool is_unbounded = false;  // Whether any of the steps is.
};

// Waits for the stream. If the time limit passes first, this throws.
void AwaitOrTimeOut(const Workspace& workspace, const runtime::Deadline& deadline);

// Launches a partition's steps in one session. A new shape is launched kernel by kernel, while the
// device already works on the first ones. A shape that comes again is recorded as a CUDA graph, in
// which independent steps overlap, and from then on replayed.
class Launcher {
 public:
  using Port = gpu::BoundSchedule::Port;

  // The kernels report to `fault`.
  Launcher(const CompiledPartition& partition, Workspace& workspace,
           const runtime::Deadline& deadline, Fault& fault);

  // Lays out the arena, and works out the ports' shapes. It may move the arena.
  void Plan(const ir::Bindings& bind, bool extents_changed);
  const std::vector<Port>& inputs() const { return bound_.inputs(); }
  const std::vector<Port>& outputs() const { return bound_.outputs(); }
  std::byte* InArena(const Port& port) const { return arena_ + port.offset; }
  // Has the steps use other memory for a port, which must stay the same while a shape repeats.
  void Redirect(const Port& port, std::byte* memory) { bound_.Move(port, memory - arena_); }

  // Whether the last run had the same extents and memory, so that a graph can serve.
  bool repeats() const { return planned_generation_ == workspace_.generation(); }
  // Works out all the launches without making them, for the next call of Launch.
  void Prepare(const ir::Bindings& bind);
  // Records the graph if the shape repeats for the first time. Launch does so too.
  void RecordIfRepeated(const ir::Bindings& bind);
  void Launch(const ir::Bindings& bind);
  // Runs the steps as Launch does, but times each.
  void Profile(const ir::Bindings& bind, std::vector<StepProfile>& profile);

 private:
  Operand Bind(const gpu::Schedule::Location& location) const;
  // Returns whether the task uses scratch memory.
  bool LaunchTask(size_t index, Queue& queue, const ir::Bindings& bind);
  void LaunchAll(Queue queue, const ir::Bindings& bind);
  void RecordAll(Queue queue, const ir::Bindings& bind);

  const CompiledPartition& partition_;
  const std::vector<gpu::Schedule::Task>& tasks_;
  Workspace& workspace_;
  const runtime::Deadline& deadline_;
  Fault& fault_;
  gpu::BoundSchedule bound_;
  int64_t arena_bytes_ = 0;
  std::byte* arena_ = nullptr;
  std::vector<std::deque<GrowingBuffer>> tables_;  // There is one list for each task.
  std::vector<Prepared> prepared_;
  // This is the workspace's generation when the last launch ended, and 0 while one is under way.
  uint64_t generation_ = 0;
  uint64_t planned_generation_ = 0;  // Plan moves it here, unless the extents have changed.
  Graph graph_;
  bool graph_is_current_ = false;
};

}  // namespace skiff::cuda
