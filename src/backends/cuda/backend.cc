// The CUDA back end. It copies a request's tensors to and from the arena, around a partition's
// launches. For a new shape, a helper thread works out those launches while a large input is
// copied.
#include "backends/cuda/backend.h"

#include <algorithm>

#include "backends/cuda/loop.h"
#include "backends/cuda/partition.h"
#include "backends/cuda/rounds.h"
#include "backends/cuda/transfer.h"
#include "base/limits.h"

namespace skiff::cuda {
namespace {

class Execution final : public runtime::Execution {
 public:
  Execution(const CompiledPartition& partition, Workspace& workspace,
            const runtime::Deadline& deadline)
      : partition_(partition),
        deadline_(deadline),
        workspace_(workspace),
        launcher_(partition, workspace, deadline, workspace.fault()) {}

  void Run(const runtime::Request& request) override {
    const DeviceGuard guard(workspace_.device());
    try {
      RunOnStream(request);
    } catch (...) {
      workspace_.Abandon();
      throw;
    }
    partition_.ThrowIf(workspace_.fault());
  }

 private:
  void RunOnStream(const runtime::Request& request) {
    const ir::Bindings& bind = request.bindings;
    launcher_.Plan(bind, request.extents_changed);
    launcher_.RecordIfRepeated(bind);
    workspace_.fault() = {};
    if (!launcher_.repeats() && request.profile == nullptr && !partition_.is_unbounded &&
        HasSlowCopy(request)) {
      workspace_.helper_thread().RunBoth([&] { CopyInputs(request); },
                                         [&] { launcher_.Prepare(bind); });
    } else {
      CopyInputs(request);
    }
    if (request.profile != nullptr) {
      launcher_.Profile(bind, *request.profile);
    } else {
      workspace_.StartTimer();
      launcher_.Launch(bind);
      workspace_.StopTimer();
      if (partition_.is_unbounded) AwaitOrTimeOut(workspace_, deadline_);
    }
    for (const auto& port : launcher_.outputs()) {
      Tensor& output = *request.outputs[port.index];
      request.residences[port.index] == runtime::Residence::kGpu
          ? output.ResetOnGpu(port.dtype, port.shape, workspace_.device())
          : output.Reset(port.dtype, port.shape);
      Transfer(output.raw(), launcher_.InArena(port), output.bytes(), workspace_.queue().stream);
    }
    workspace_.Wait();
  }

  void CopyInputs(const runtime::Request& request) const {
    for (const auto& port : launcher_.inputs()) {
      const Tensor& input = *request.inputs[port.index];
      Transfer(launcher_.InArena(port), input.raw(), input.bytes(), workspace_.queue().stream);
    }
  }

  // Whether copying the inputs takes the host longer than waking a thread does.
  static bool HasSlowCopy(const runtime::Request& request) {
    return std::ranges::any_of(request.inputs, [](const Tensor* input) {
      return !input->on_gpu() && input->bytes() >= 1 << 20;
    });
  }

  const CompiledPartition& partition_;
  const runtime::Deadline& deadline_;
  Workspace& workspace_;
  Launcher launcher_;
};

class Executable final : public runtime::Executable {
 public:
  Executable(const runtime::Partition& partition, const Options& options)
      : partition_(partition, options) {}

  std::unique_ptr<runtime::Execution> Start(runtime::Workspaces& workspaces) const override {
    return std::make_unique<Execution>(partition_,
                                       workspaces.Get<Workspace>(partition_.device, nullptr),
                                       workspaces.Get<runtime::Deadline>(&CheckDeadline));
  }
  bool ReadsGpuMemory() const override { return true; }
  std::vector<StepInfo> Steps() const override { return partition_.schedule.Steps(); }

 private:
  CompiledPartition partition_;
};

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
  std::unique_ptr<runtime::Executable> CompileLoop(const ir::Node& node,
                                                   int bound_symbols) const override {
    return CompileRounds(node, bound_symbols, options_);
  }

 private:
  Options options_;
};

}  // namespace

std::unique_ptr<runtime::Backend> MakeBackend(const Options& options) {
  return std::make_unique<Backend>(options);
}

}  // namespace skiff::cuda
