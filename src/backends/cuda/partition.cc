// Compiles a partition's steps, and launches, records or times them.
#include "backends/cuda/partition.h"

#include <algorithm>
#include <ranges>
#include <thread>
#include <utility>

#include "backends/cuda/chains.h"
#include "backends/cuda/gemm.h"
#include "backends/cuda/reductions.h"
#include "backends/cuda/routines.h"
#include "backends/gpu/storage_types.h"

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

// `addend` is the step before, if that is the step of an addend.
Step LowerBundle(const gpu::Bundle& bundle, const runtime::Layout& layout, const Compiler& compiler,
                 const Step* addend) {
  using enum gpu::Bundle::Kind;
  if (!bundle.routines.empty()) return Lower(bundle.routines);
  if (bundle.kind == kGate) return Lower(gpu::DescribeGate(*bundle.operation.node), compiler);
  if (bundle.kind == kAddend) return LowerAddend(bundle.operation, compiler);
  if (bundle.members.size() == 1) return Lower(bundle.operation, compiler);
  std::vector<runtime::Operation> parts;
  parts.reserve(bundle.members.size());
  for (const int member : bundle.members) parts.push_back(layout.operations[member]);
  return bundle.kind == kChain ? LowerChain(parts, compiler, addend)
                               : LowerJointly(parts, compiler);
}

}  // namespace

CompiledPartition::CompiledPartition(const runtime::Partition& partition, const Options& options)
    : device(options.gpu) {
  const DeviceGuard guard(device);
  const Queue queue = QueueOf(device, cudaStreamPerThread);
  const auto input_quantizers = FindInputQuantizers(partition, queue);
  const runtime::Layout layout = runtime::LayOut(partition, [&](const ir::Node& node) {
    runtime::Needs needs = NeedsOf(node);
    needs.is_skipped = std::ranges::count(std::views::values(input_quantizers), &node) > 0;
    return needs;
  });
  const gpu::Formats formats = {
      .floats = options.precision == Precision::kHalf ? DType::kFloat16 : DType::kFloat32,
      .int8 = true};
  const std::vector<DType> floats = gpu::ChooseFloatTypes(layout, formats);
  schedule = gpu::Schedule(layout, formats);
  culprits = Culprits(layout.operations.size());
  const auto upload = [&](const Tensor& tensor) { return constants.Upload(tensor); };
  std::vector<gpu::Bundle> bundles = gpu::BundlesOf(layout, options.optimize);
  if (options.optimize) bundles = JoinChains(layout, floats, std::move(bundles), queue);
  const Step* addend = nullptr;
  for (const gpu::Bundle& bundle : bundles) {
    const auto& [operation, routines, members, kind] = bundle;
    const Compiler compiler = {queue, floats[members[0]], constants, culprits, input_quantizers};
    steps.push_back(LowerBundle(bundle, layout, compiler, addend));
    addend = kind == gpu::Bundle::Kind::kAddend ? &steps.back() : nullptr;
    schedule.Add(operation, layout, "cuda", steps.back().owns_weights, upload,
                 members.size() == 1 ? "" : Format("fused {}", members.size()));
    if (routines.empty()) continue;
    for (const int member : members)
      culprits.Add(~member, RecordOf(layout.operations[member], "cuda"));
  }
  schedule.AllowOverlap();
  is_unbounded = std::ranges::any_of(steps, &Step::is_unbounded);
  constants.Finish();
}

void CompiledPartition::ThrowIf(const Fault& fault) const {
  if (fault.kind == Fault::Kind::kNone) return;
  const runtime::StepRecord& record =
      fault.step < 0 ? culprits.at(fault.step) : schedule.tasks()[fault.step].record;
  Check(fault.kind != Fault::Kind::kBoxOutOfReach, "{}: a box reaches too far, or is not a number",
        record.info().origin);
  gpu::ThrowFault(record, fault.kind == Fault::Kind::kDivisionByZero, fault.index, fault.extent);
}

void AwaitOrTimeOut(const Workspace& workspace, const runtime::Deadline& deadline) {
  while (cudaStreamQuery(workspace.queue().stream) == cudaErrorNotReady) {
    deadline.check();
    std::this_thread::yield();
  }
}

Launcher::Launcher(const CompiledPartition& partition, Workspace& workspace,
                   const runtime::Deadline& deadline, Fault& fault)
    : partition_(partition),
      tasks_(partition.schedule.tasks()),
      workspace_(workspace),
      deadline_(deadline),
      fault_(fault),
      bound_(partition.schedule),
      tables_(tasks_.size()) {}

void Launcher::Plan(const ir::Bindings& bind, bool extents_changed) {
  const uint64_t generation = std::exchange(generation_, 0);
  prepared_.clear();
  if (extents_changed || generation == 0) arena_bytes_ = bound_.Plan(bind);
  arena_ = workspace_.ReserveArena(arena_bytes_);
  planned_generation_ = extents_changed ? 0 : generation;
}

void Launcher::Prepare(const ir::Bindings& bind) {
  const DeviceGuard guard(workspace_.device());
  const uint64_t generation = workspace_.generation();
  Queue queue = workspace_.queue();
  queue.prepared = &prepared_;
  LaunchAll(queue, bind);
  // If scratch memory has moved, the earlier launches hold its old address.
  if (generation != workspace_.generation()) prepared_.clear();
}

void Launcher::RecordIfRepeated(const ir::Bindings& bind) {
  // Destroying a graph takes time too, so an outdated one stays until it is replaced.
  if (repeats() && !graph_is_current_)
    graph_ = Record(workspace_.queue(), [&](const Queue& queue) { RecordAll(queue, bind); });
  graph_is_current_ = repeats();
}

void Launcher::Launch(const ir::Bindings& bind) {
  RecordIfRepeated(bind);
  for (const Prepared& launch : prepared_) Enqueue(workspace_.queue(), launch);
  if (prepared_.empty())
    graph_is_current_ ? Replay(workspace_.queue(), graph_) : LaunchAll(workspace_.queue(), bind);
  prepared_.clear();
  generation_ = workspace_.generation();
}

// One launch costs the host more than most kernels cost the device, so a step is timed as a graph
// that repeats it.
void Launcher::Profile(const ir::Bindings& bind, std::vector<StepProfile>& profile) {
  constexpr int kRepeats = 20;
  graph_is_current_ = false;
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

Operand Launcher::Bind(const Location& location) const {
  Operand operand = bound_.Bind(location);
  std::byte* start = operand.is_constant ? static_cast<std::byte*>(operand.data) : arena_;
  operand.data = start + std::exchange(operand.offset, 0);
  return operand;
}

// Turns the queue round after a task that fills much of the L2 cache.
bool Launcher::LaunchTask(size_t index, Queue& queue, const ir::Bindings& bind) {
  constexpr int64_t kLargeOperand = 4 << 20;
  const gpu::Schedule::Task& task = tasks_[index];
  const Step& step = partition_.steps[index];
  Call call(workspace_, queue, bind, tables_[index], {&fault_, static_cast<int>(index)});
  try {
    for (const Location& location : task.outputs) call.out.push_back(Bind(location));
    if (std::ranges::all_of(call.out, [](const Operand& out) { return out.size() == 0; }))
      return false;
    call.in.reserve(task.inputs.size());
    for (const Location& location : task.inputs) call.in.push_back(Bind(location));
    const auto is_large = [&](const Operand& x) { return x.size() >= kLargeOperand; };
    const bool turns = is_large(call.out[0]) || (!call.in.empty() && is_large(call.in[0]));
    step.launch(call);
    queue.backwards ^= turns && !call.keeps_direction;
  } catch (const Error& error) {
    Fail("{}: {}", task.record.info().origin, error.what());
  }
  // A later launch may have to wait for the device, where the time limit would go unwatched.
  if (step.is_unbounded && queue.recording == nullptr) AwaitOrTimeOut(workspace_, deadline_);
  return call.uses_scratch();
}

void Launcher::LaunchAll(Queue queue, const ir::Bindings& bind) {
  for (size_t i = 0; i < tasks_.size(); ++i) LaunchTask(i, queue, bind);
}

// A task follows the earlier ones whose memory it shares, unless it follows them already.
void Launcher::RecordAll(Queue queue, const ir::Bindings& bind) {
  struct Recorded {
    cudaGraphNode_t last = nullptr;
    bool uses_scratch = false;
    std::vector<int> predecessors;
  };
  std::vector<Recorded> recorded;
  for (int task = 0; task < std::ssize(tasks_); ++task) {
    Recording& chain = *queue.recording = {queue.recording->graph};
    const bool uses_scratch = LaunchTask(task, queue, bind);
    Recorded& own = recorded.emplace_back(Recorded{chain.last, uses_scratch});
    std::vector<bool> is_followed(task);
    for (int other = task - 1; other >= 0 && own.last != nullptr; --other) {
      Recorded& earlier = recorded[other];
      if (!is_followed[other]) {
        const bool shares_scratch = uses_scratch && earlier.uses_scratch;
        if (earlier.last == nullptr || !(shares_scratch || bound_.Conflict(task, other))) continue;
        Connect(queue, earlier.last, chain.first);
        own.predecessors.push_back(other);
      }
      for (const int predecessor : earlier.predecessors) is_followed[predecessor] = true;
    }
  }
}

}  // namespace skiff::cuda
