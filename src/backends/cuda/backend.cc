// Compiles and runs a partition on a CUDA device. A new shape is launched kernel by kernel, while
// the device already works on the first ones; a helper thread works out their arguments while a
// large input is copied. A shape that comes again is recorded as a CUDA graph, and from then on
// replayed.
#include "backends/cuda/backend.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "backends/cuda/epilogue.h"
#include "backends/cuda/loop.h"
#include "backends/cuda/routines.h"
#include "backends/cuda/step.h"
#include "backends/cuda/transfer.h"
#include "backends/gpu/schedule.h"
#include "backends/gpu/storage_types.h"
#include "base/limits.h"
#include "runtime/deadline.h"

namespace skiff::cuda {
namespace {

using Location = gpu::Schedule::Location;

runtime::Needs NeedsOf(const ir::Node& node) {
  using runtime::Access;
  if (node.As<ir::Nms>() != nullptr) return {};
  if (node.As<ir::BestClass>() != nullptr) return {Access::kRows};
  const bool is_gemm = node.As<ir::Conv>() != nullptr || node.As<ir::MatMul>() != nullptr;
  return {Access::kAny, Access::kAny, Access::kAny, false, is_gemm ? kVectorSize : 1};
}

class Executable final : public runtime::Executable {
 public:
  Executable(const runtime::Partition& partition, const Options& options) : device_(options.gpu) {
    const DeviceGuard guard(device_);
    const runtime::Layout layout = runtime::LayOut(partition, NeedsOf);
    const Queue queue = QueueOf(device_, cudaStreamPerThread);
    const bool half = options.precision == Precision::kHalf && !gpu::IsQuantized(layout);
    const std::vector<bool> ranks = gpu::FindRankingOperations(layout);
    schedule_ = gpu::Schedule(layout, half);
    culprits_ = Culprits(layout.operations.size());
    const auto upload = [&](const Tensor& tensor) { return constants_.Upload(tensor); };
    for (const auto& [operation, routines, members] : gpu::BundlesOf(layout, options.optimize)) {
      const Compiler compiler = {queue, half && !ranks[members[0]], constants_, culprits_};
      std::vector<runtime::Operation> parts;
      if (routines.empty()) {
        for (const int member : members) parts.push_back(layout.operations[member]);
      }
      steps_.push_back(parts.empty()      ? Lower(routines)
                       : parts.size() > 1 ? LowerJointly(parts, compiler)
                                          : Lower(operation, compiler));
      schedule_.Add(operation, layout, "cuda", steps_.back().owns_weights, upload,
                    members.size() == 1 ? "" : Format("fused {}", members.size()));
      if (routines.empty()) continue;
      for (const int member : members)
        culprits_.Add(~member, RecordOf(layout.operations[member], "cuda"));
    }
    constants_.Finish();
  }

  std::unique_ptr<runtime::Execution> Start(runtime::Workspaces& workspaces) const override;
  bool ReadsGpuMemory() const override { return true; }
  std::vector<StepInfo> Steps() const override { return schedule_.Steps(); }

 private:
  friend class Execution;

  int device_;
  Constants constants_;
  gpu::Schedule schedule_;
  std::vector<Step> steps_;  // There is one for each task.
  Culprits culprits_;
};

class Execution final : public runtime::Execution {
 public:
  Execution(const Executable& executable, Workspace& workspace, const runtime::Deadline& deadline)
      : tasks_(executable.schedule_.tasks()),
        steps_(executable.steps_),
        culprits_(executable.culprits_),
        deadline_(deadline),
        workspace_(workspace),
        bound_(executable.schedule_),
        tables_(tasks_.size()) {}

  void Run(const runtime::Request& request) override {
    const DeviceGuard guard(workspace_.device());
    try {
      RunOnStream(request);
    } catch (...) {
      // The caller may free its tensors now, and the next request should find all the memory free.
      workspace_.fault().kind = Fault::Kind::kStopped;
      cudaStreamSynchronize(workspace_.queue().stream);
      workspace_.ReleaseMemory();
      throw;
    }
    ThrowFault();
  }

 private:
  void RunOnStream(const runtime::Request& request) {
    const ir::Bindings& bind = request.bindings;
    if (request.extents_changed) arena_bytes_ = bound_.Plan(bind);
    arena_ = workspace_.ReserveArena(arena_bytes_);
    const bool repeats = !request.extents_changed && generation_ == workspace_.generation();
    // Destroying a graph takes time too, so an outdated one stays until it is replaced.
    if (repeats && !graph_is_current_)
      graph_ = Record(workspace_.queue(), [&](const Queue& queue) { LaunchAll(queue, bind); });
    graph_is_current_ = repeats;

    workspace_.fault() = {};
    std::vector<Prepared> launches;
    if (!repeats && request.profile == nullptr && !is_unbounded_ && HasSlowCopy(request))
      workspace_.helper_thread().RunBoth([&] { CopyInputs(request); },
                                         [&] { launches = Prepare(bind); });
    else
      CopyInputs(request);
    if (request.profile != nullptr) {
      Profile(bind, *request.profile);
    } else {
      workspace_.StartTimer();
      for (const Prepared& launch : launches) Enqueue(workspace_.queue(), launch);
      if (launches.empty())
        repeats ? Replay(workspace_.queue(), graph_) : LaunchAll(workspace_.queue(), bind);
      workspace_.StopTimer();
      if (is_unbounded_) AwaitOrTimeOut();
    }
    generation_ = workspace_.generation();
    for (const auto& port : bound_.outputs()) {
      Tensor& output = *request.outputs[port.index];
      request.residences[port.index] == runtime::Residence::kGpu
          ? output.ResetOnGpu(port.dtype, port.shape, workspace_.device())
          : output.Reset(port.dtype, port.shape);
      Transfer(output.raw(), arena_ + port.offset, output.bytes(), workspace_.queue().stream);
    }
    workspace_.Wait();
  }

  // Waits for the stream. If the time limit passes first, this throws, and Run stops the loops.
  void AwaitOrTimeOut() const {
    while (cudaStreamQuery(workspace_.queue().stream) == cudaErrorNotReady) {
      deadline_.check();
      std::this_thread::yield();
    }
  }

  void CopyInputs(const runtime::Request& request) const {
    for (const auto& port : bound_.inputs()) {
      const Tensor& input = *request.inputs[port.index];
      Transfer(arena_ + port.offset, input.raw(), input.bytes(), workspace_.queue().stream);
    }
  }

  // Whether copying the inputs takes the host longer than waking a thread does.
  static bool HasSlowCopy(const runtime::Request& request) {
    return std::ranges::any_of(request.inputs, [](const Tensor* input) {
      return !input->on_gpu() && input->bytes() >= 1 << 20;
    });
  }

  // Works out all the launches without making them. Returns none if scratch memory moved meanwhile,
  // since the earlier launches would hold its old address.
  std::vector<Prepared> Prepare(const ir::Bindings& bind) {
    const DeviceGuard guard(workspace_.device());
    const uint64_t generation = workspace_.generation();
    std::vector<Prepared> launches;
    Queue queue = workspace_.queue();
    queue.prepared = &launches;
    LaunchAll(queue, bind);
    if (generation != workspace_.generation()) launches.clear();
    return launches;
  }

  Operand Bind(const Location& location) const {
    Operand operand = bound_.Bind(location);
    std::byte* start = operand.is_constant ? static_cast<std::byte*>(operand.data) : arena_;
    operand.data = start + std::exchange(operand.offset, 0);
    return operand;
  }

  // Turns the queue round after a task that fills much of the L2 cache.
  void LaunchTask(size_t index, Queue& queue, const ir::Bindings& bind) {
    constexpr int64_t kLargeOperand = 4 << 20;
    const gpu::Schedule::Task& task = tasks_[index];
    Call call(workspace_, queue, bind, tables_[index], static_cast<int>(index));
    try {
      for (const Location& location : task.outputs) call.out.push_back(Bind(location));
      if (std::ranges::all_of(call.out, [](const Operand& out) { return out.size() == 0; })) return;
      call.in.reserve(task.inputs.size());
      for (const Location& location : task.inputs) call.in.push_back(Bind(location));
      const auto is_large = [&](const Operand& x) { return x.size() >= kLargeOperand; };
      const bool turns = is_large(call.out[0]) || (!call.in.empty() && is_large(call.in[0]));
      steps_[index].launch(call);
      queue.backwards ^= turns;
    } catch (const Error& error) {
      Fail("{}: {}", task.record.info().origin, error.what());
    }
    // A later launch may have to wait for the device, where the time limit would go unwatched.
    if (steps_[index].is_unbounded && queue.recording == nullptr) AwaitOrTimeOut();
  }

  void LaunchAll(Queue queue, const ir::Bindings& bind) {
    for (size_t i = 0; i < tasks_.size(); ++i) LaunchTask(i, queue, bind);
  }

  // One launch costs the host more than most kernels cost the device, so a step is timed as a graph
  // that repeats it.
  void Profile(const ir::Bindings& bind, std::vector<StepProfile>& profile) {
    constexpr int kRepeats = 20;
    for (size_t i = 0; i < tasks_.size(); ++i) {
      const auto launch = [&](Queue queue) { LaunchTask(i, queue, bind); };
      launch(workspace_.queue());
      const Graph repeated = Record(workspace_.queue(), [&](const Queue& queue) {
        for (int repeat = 0; repeat < kRepeats; ++repeat) launch(queue);
      });
      Replay(workspace_.queue(), repeated);
      workspace_.StartTimer();
      Replay(workspace_.queue(), repeated);
      workspace_.StopTimer();
      profile.push_back(tasks_[i].record.Profile(bind, workspace_.Wait() / kRepeats));
    }
    workspace_.StartTimer();
    workspace_.StopTimer();
  }

  void ThrowFault() const {
    const Fault& fault = workspace_.fault();
    if (fault.kind == Fault::Kind::kNone) return;
    const runtime::StepRecord& record =
        fault.step < 0 ? culprits_.at(fault.step) : tasks_[fault.step].record;
    Check(fault.kind != Fault::Kind::kBoxOutOfReach,
          "{}: a box reaches too far, or is not a number", record.info().origin);
    gpu::ThrowFault(record, fault.kind == Fault::Kind::kDivisionByZero, fault.index, fault.extent);
  }

  const std::vector<gpu::Schedule::Task>& tasks_;
  const std::vector<Step>& steps_;
  const Culprits& culprits_;
  const runtime::Deadline& deadline_;
  const bool is_unbounded_ = std::ranges::any_of(steps_, &Step::is_unbounded);
  Workspace& workspace_;
  gpu::BoundSchedule bound_;
  int64_t arena_bytes_ = 0;
  std::byte* arena_ = nullptr;
  std::vector<std::deque<GrowingBuffer>> tables_;  // There is one list for each task.
  uint64_t generation_ = 0;  // The workspace's generation when the last run ended.
  Graph graph_;
  bool graph_is_current_ = false;
};

std::unique_ptr<runtime::Execution> Executable::Start(runtime::Workspaces& workspaces) const {
  return std::make_unique<Execution>(*this, workspaces.Get<Workspace>(device_, nullptr),
                                     workspaces.Get<runtime::Deadline>(&CheckDeadline));
}

class Backend final : public runtime::Backend {
 public:
  explicit Backend(const Options& options) : options_(options) {}

  bool Takes(const ir::Node& node) const override {
    if (NestedOf(node.op) == nullptr) return CanLower(node);
    const DeviceGuard guard(options_.gpu);
    return CanLowerLoop(node, QueueOf(options_.gpu, nullptr));
  }
  std::unique_ptr<runtime::Executable> Compile(const runtime::Partition& partition) const override {
    return std::make_unique<Executable>(partition, options_);
  }

 private:
  Options options_;
};

}  // namespace

std::unique_ptr<runtime::Backend> MakeBackend(const Options& options) {
  return std::make_unique<Backend>(options);
}

}  // namespace skiff::cuda
