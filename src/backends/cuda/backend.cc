// Compiles and runs a partition on a CUDA device. A new shape is launched kernel by kernel, while
// the device already works on the first ones; a helper thread works out their arguments while a
// large input is copied. A shape that comes again is recorded as a CUDA graph, and from then on
// replayed.
#include "backends/cuda/backend.h"

#include <algorithm>
#include <map>
#include <utility>

#include "backends/cuda/epilogue.h"
#include "backends/cuda/routines.h"
#include "backends/cuda/step.h"
#include "backends/cuda/transfer.h"
#include "backends/gpu/schedule.h"
#include "backends/gpu/storage_types.h"

namespace skiff::cuda {
namespace {

using Location = gpu::Schedule::Location;
using Graph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

runtime::Needs NeedsOf(const ir::Node& node) {
  using runtime::Access;
  if (node.As<ir::Nms>() != nullptr || node.As<ir::BestClass>() != nullptr) return {};
  return {Access::kAny, Access::kAny, Access::kAny};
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
    const auto upload = [&](const Tensor& tensor) { return constants_.Upload(tensor); };
    for (const auto& [operation, routines, members] : gpu::BundlesOf(layout, options.optimize)) {
      const Compiler compiler = {queue, half && !ranks[members[0]], constants_};
      steps_.push_back(!routines.empty() ? Lower(routines)
                       : operation.is_copy
                           ? Step{[](Call& call) { RunCopy(call, call.in[0], call.out[0]); }}
                           : Lower(*operation.node, compiler));
      schedule_.Add(operation, layout, "cuda", steps_.back().owns_weights, upload,
                    routines.empty() ? "" : Format("fused {}", members.size()));
      if (routines.empty()) continue;
      for (const int member : members)
        fused_records_.emplace(~member, RecordOf(layout.operations[member], "cuda"));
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
  std::vector<Step> steps_;                           // There is one for each task.
  std::map<int, runtime::StepRecord> fused_records_;  // The keys are the steps that faults name.
};

class Execution final : public runtime::Execution {
 public:
  Execution(const Executable& executable, Workspace& workspace)
      : tasks_(executable.schedule_.tasks()),
        steps_(executable.steps_),
        fused_records_(executable.fused_records_),
        workspace_(workspace),
        bound_(executable.schedule_),
        tables_(tasks_.size()) {}

  void Run(const runtime::Request& request) override {
    const DeviceGuard guard(workspace_.device());
    try {
      RunOnStream(request);
    } catch (...) {
      // The caller may free its tensors now, and the next request should find all the memory free.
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
      graph_ = Record([&](const Queue& queue) { LaunchAll(queue, bind); });
    graph_is_current_ = repeats;

    workspace_.fault() = {};
    std::vector<Prepared> launches;
    if (!repeats && request.profile == nullptr && HasSlowCopy(request))
      workspace_.helper_thread().RunBoth([&] { CopyInputs(request); },
                                         [&] { launches = Prepare(bind); });
    else
      CopyInputs(request);
    if (request.profile != nullptr) {
      Profile(bind, *request.profile);
    } else {
      workspace_.StartTimer();
      for (const Prepared& launch : launches) Enqueue(workspace_.queue(), launch);
      if (launches.empty()) repeats ? Replay(graph_) : LaunchAll(workspace_.queue(), bind);
      workspace_.StopTimer();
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

  void LaunchTask(size_t index, const Queue& queue, const ir::Bindings& bind) {
    const gpu::Schedule::Task& task = tasks_[index];
    Call call(workspace_, queue, bind, tables_[index], static_cast<int>(index));
    try {
      for (const Location& location : task.outputs) call.out.push_back(Bind(location));
      if (std::ranges::all_of(call.out, [](const Operand& out) { return out.size() == 0; })) return;
      call.in.reserve(task.inputs.size());
      for (const Location& location : task.inputs) call.in.push_back(Bind(location));
      steps_[index].launch(call);
    } catch (const Error& error) {
      Fail("{}: {}", task.record.info().origin, error.what());
    }
  }

  void LaunchAll(const Queue& queue, const ir::Bindings& bind) {
    for (size_t i = 0; i < tasks_.size(); ++i) LaunchTask(i, queue, bind);
  }

  template <typename Launches>
  Graph Record(Launches launches) const {
    Recording recording;
    CheckCuda(cudaGraphCreate(&recording.graph, 0), "making a graph");
    const Owned<cudaGraph_t, cudaGraphDestroy> owner(recording.graph);
    Queue queue = workspace_.queue();
    queue.recording = &recording;
    launches(queue);
    cudaGraphExec_t graph = nullptr;
    CheckCuda(cudaGraphInstantiate(&graph, recording.graph), "making a graph");
    return Graph(graph);
  }

  void Replay(const Graph& graph) const {
    CheckCuda(cudaGraphLaunch(graph.get(), workspace_.queue().stream), "launching a graph");
  }

  // One launch costs the host more than most kernels cost the device, so a step is timed as a graph
  // that repeats it.
  void Profile(const ir::Bindings& bind, std::vector<StepProfile>& profile) {
    constexpr int kRepeats = 20;
    for (size_t i = 0; i < tasks_.size(); ++i) {
      LaunchTask(i, workspace_.queue(), bind);
      const Graph repeated = Record([&](const Queue& queue) {
        for (int repeat = 0; repeat < kRepeats; ++repeat) LaunchTask(i, queue, bind);
      });
      Replay(repeated);
      workspace_.StartTimer();
      Replay(repeated);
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
        fault.step < 0 ? fused_records_.at(fault.step) : tasks_[fault.step].record;
    Check(fault.kind != Fault::Kind::kBoxOutOfReach,
          "{}: a box reaches too far, or is not a number", record.info().origin);
    gpu::ThrowFault(record, fault.kind == Fault::Kind::kDivisionByZero, fault.index, fault.extent);
  }

  const std::vector<gpu::Schedule::Task>& tasks_;
  const std::vector<Step>& steps_;
  const std::map<int, runtime::StepRecord>& fused_records_;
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
  return std::make_unique<Execution>(*this, workspaces.Get<Workspace>(device_, nullptr));
}

class Backend final : public runtime::Backend {
 public:
  explicit Backend(const Options& options) : options_(options) {}

  bool Takes(const ir::Node& node) const override { return CanLower(node); }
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
