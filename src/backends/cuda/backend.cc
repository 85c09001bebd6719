// A partition on the GPU. A new shape is launched kernel by kernel, while the card already works on
// the first ones. A shape that comes again is recorded as a graph, and from then on replayed.
#include "backends/cuda/backend.h"

#include <algorithm>
#include <utility>

#include "backends/cuda/chain.h"
#include "backends/cuda/dim_table.h"
#include "backends/cuda/step.h"
#include "backends/cuda/storage_types.h"
#include "reference/evaluate.h"
#include "runtime/arena_plan.h"
#include "runtime/layout.h"

namespace skiff::cuda {
namespace {

using runtime::Storage;
using runtime::View;
using Graph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

// A View, with indices into the DimTable.
struct Location {
  int buffer;
  int offset;
  PerAxis<int> shape;
  PerAxis<int> strides;
};

struct Task {
  Step step;
  std::vector<Location> inputs;
  std::vector<Location> outputs;
  runtime::StepRecord record;
};

struct Buffer {
  Storage::Kind kind;
  int index;
  DType dtype;
  PerAxis<int> shape;
  void* constant = nullptr;
  int first_task = INT_MAX;
  int last_task = -1;
};

runtime::Needs NeedsOf(const ir::Node& node) {
  using runtime::Access;
  if (node.As<ir::Nms>() != nullptr) return {};
  return {Access::kAny, Access::kAny, Access::kAny};
}

class Executable final : public runtime::Executable {
 public:
  Executable(const runtime::Partition& partition, const Options& options) : card_(options.gpu) {
    const UsingCard current(card_);
    const runtime::Layout layout = runtime::LayOut(partition, NeedsOf);
    const Compiler compiler = {QueueOf(card_, cudaStreamPerThread),
                               options.precision == Precision::kHalf && !IsQuantised(layout),
                               constants_};
    const std::vector<DType> types = ChooseStorageTypes(layout, compiler.half);
    for (size_t i = 0; i < types.size(); ++i) {
      const Storage& storage = layout.storages[i];
      Buffer& buffer = buffers_.emplace_back(
          Buffer{storage.kind, storage.index, types[i], dims_.Add(storage.shape)});
      if (storage.kind == Storage::Kind::kInput) buffer.first_task = buffer.last_task = 0;
      if (storage.kind == Storage::Kind::kOutput) buffer.last_task = INT_MAX;
    }
    for (const runtime::Operation& operation : layout.operations) Add(operation, layout, compiler);
    constants_.Finish();
  }

  std::unique_ptr<runtime::Execution> Start(runtime::Workspaces& workspaces) const override;
  bool ReadsGpuMemory() const override { return true; }

  std::vector<StepInfo> Steps() const override {
    std::vector<StepInfo> steps;
    steps.reserve(tasks_.size());
    for (const Task& task : tasks_) steps.push_back(task.record.info());
    return steps;
  }

 private:
  friend class Execution;

  std::vector<Location> Enter(const std::vector<View>& views) {
    std::vector<Location> locations;
    locations.reserve(views.size());
    for (const View& view : views)
      locations.push_back(
          {view.storage, dims_.Add(view.offset), dims_.Add(view.shape), dims_.Add(view.strides)});
    return locations;
  }

  void Add(const runtime::Operation& operation, const runtime::Layout& layout,
           const Compiler& compiler) {
    const Step step = operation.is_copy
                          ? Step{[](Call& call) { RunCopy(call, call.in[0], call.out[0]); }}
                          : Lower(*operation.node, compiler);
    const int task = static_cast<int>(tasks_.size());
    const auto use = [&](const View& view) {
      Buffer& buffer = buffers_[view.storage];
      buffer.first_task = std::min(buffer.first_task, task);
      buffer.last_task = std::max(buffer.last_task, task);
      if (buffer.kind == Storage::Kind::kConstant && buffer.constant == nullptr) {
        buffer.constant =
            constants_.Upload(reference::Evaluate(layout.storages[view.storage].constant));
      }
    };
    for (size_t i = 0; i < operation.inputs.size(); ++i) {
      if (i != 1 || !step.owns_weights) use(operation.inputs[i]);
    }
    std::ranges::for_each(operation.outputs, use);
    tasks_.push_back({step, Enter(operation.inputs), Enter(operation.outputs),
                      runtime::RecordOf(operation, "cuda", {})});
  }

  int card_;
  Constants constants_;
  DimTable dims_;
  std::vector<Buffer> buffers_;
  std::vector<Task> tasks_;
};

class Execution final : public runtime::Execution {
 public:
  Execution(const Executable& executable, Workspace& workspace)
      : dims_(executable.dims_.dims()),
        buffers_(executable.buffers_),
        tasks_(executable.tasks_),
        workspace_(workspace),
        blocks_(buffers_.size()),
        tables_(tasks_.size()) {}

  void Run(const runtime::Request& request) override {
    const UsingCard current(workspace_.card());
    try {
      RunOnStream(request);
    } catch (...) {
      // The caller's tensors may go, and the next request should find all the memory free.
      cudaStreamSynchronize(workspace_.queue().stream);
      workspace_.ReleaseMemory();
      throw;
    }
    ThrowFault();
  }

 private:
  void RunOnStream(const runtime::Request& request) {
    const ir::Bindings& bind = request.bindings;
    if (request.extents_changed) PlanMemory(bind);
    arena_ = workspace_.ReserveArena(arena_bytes_);
    const bool repeats = !request.extents_changed && generation_ == workspace_.generation();
    // Destroying a graph takes time too, so an outdated one stays until it is replaced.
    if (repeats && !graph_is_current_)
      graph_ = Record([&](const Queue& queue) { LaunchAll(queue, bind); });
    graph_is_current_ = repeats;

    workspace_.fault() = {};
    ForEachBuffer(Storage::Kind::kInput, [&](const Buffer& buffer, std::byte* data) {
      const Tensor& input = *request.inputs[buffer.index];
      Transfer(data, input.raw(), input.bytes());
    });
    if (request.profile != nullptr) {
      Profile(bind, *request.profile);
    } else {
      workspace_.StartTimer();
      repeats ? Replay(graph_) : LaunchAll(workspace_.queue(), bind);
      workspace_.StopTimer();
    }
    generation_ = workspace_.generation();
    ForEachBuffer(Storage::Kind::kOutput, [&](const Buffer& buffer, const std::byte* data) {
      Tensor& output = *request.outputs[buffer.index];
      const Sizes extents = ValuesOf(buffer.shape);
      const Ints shape(extents.begin(), extents.end());
      request.outputs_on_gpu ? output.ResetOnGpu(buffer.dtype, shape, workspace_.card())
                             : output.Reset(buffer.dtype, shape);
      Transfer(output.raw(), data, output.bytes());
    });
    workspace_.Wait();
  }

  Sizes ValuesOf(const PerAxis<int>& dims) const {
    Sizes values;
    for (const int dim : dims) values.push_back(values_[dim]);
    return values;
  }

  void PlanMemory(const ir::Bindings& bind) {
    values_ = bind(dims_);
    for (size_t i = 0; i < buffers_.size(); ++i) {
      const Buffer& buffer = buffers_[i];
      if (buffer.kind == Storage::Kind::kConstant || buffer.last_task < 0) continue;
      blocks_[i] = {BytesOf(buffer.dtype, ValuesOf(buffer.shape)), buffer.first_task,
                    buffer.last_task};
    }
    arena_bytes_ = runtime::PlanArena(blocks_, 256);
  }

  template <typename Visitor>
  void ForEachBuffer(Storage::Kind kind, Visitor visit) const {
    for (size_t i = 0; i < buffers_.size(); ++i) {
      if (buffers_[i].kind == kind) visit(buffers_[i], arena_ + blocks_[i].offset);
    }
  }

  void Transfer(void* to, const void* from, size_t bytes) const {
    if (bytes == 0) return;
    CheckCuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, workspace_.queue().stream),
              "copying a tensor");
  }

  Operand Bind(const Location& location) const {
    const Buffer& buffer = buffers_[location.buffer];
    const bool is_constant = buffer.kind == Storage::Kind::kConstant;
    std::byte* start = is_constant ? static_cast<std::byte*>(buffer.constant)
                                   : arena_ + blocks_[location.buffer].offset;
    Operand operand = {
        start + values_[location.offset] * static_cast<int64_t>(SizeOf(buffer.dtype)), buffer.dtype,
        ValuesOf(location.shape), ValuesOf(location.strides), is_constant};
    BytesOf(operand.dtype, operand.shape);  // A broadcast view can be larger than its buffer.
    return operand;
  }

  void LaunchTask(size_t index, const Queue& queue, const ir::Bindings& bind) {
    const Task& task = tasks_[index];
    Call call(workspace_, queue, bind, tables_[index], static_cast<int>(index));
    try {
      for (const Location& location : task.outputs) call.out.push_back(Bind(location));
      if (std::ranges::all_of(call.out, [](const Operand& out) { return out.size() == 0; })) return;
      call.in.reserve(task.inputs.size());
      for (const Location& location : task.inputs) call.in.push_back(Bind(location));
      task.step.launch(call);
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

  // One launch costs the host more than most kernels cost the card, so a step is timed as a graph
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
    const std::string& origin = tasks_[fault.step].record.info().origin;
    Check(fault.kind != Fault::Kind::kDivisionByZero, "{}: an integer is divided by zero", origin);
    Fail("{}: the index {} is out of range for an extent of {}", origin, fault.index, fault.extent);
  }

  const std::vector<ir::Dim>& dims_;
  const std::vector<Buffer>& buffers_;
  const std::vector<Task>& tasks_;
  Workspace& workspace_;
  Ints values_;  // Of the dims.
  std::vector<runtime::ArenaBlock> blocks_;
  int64_t arena_bytes_ = 0;
  std::byte* arena_ = nullptr;
  std::vector<std::deque<GrowingBuffer>> tables_;  // By task.
  uint64_t generation_ = 0;                        // The workspace's, at the end of the last run.
  Graph graph_;
  bool graph_is_current_ = false;
};

std::unique_ptr<runtime::Execution> Executable::Start(runtime::Workspaces& workspaces) const {
  return std::make_unique<Execution>(*this, workspaces.Get<Workspace>(card_, nullptr));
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
