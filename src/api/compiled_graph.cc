#include "api/compiled_graph.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "base/affinity.h"
#include "base/check.h"
#include "base/limits.h"
#include "passes/passes.h"
#include "runtime/random.h"

namespace skiff {

CompiledGraph::CompiledGraph(ir::Graph graph, const Options& resolved_options)
    : options_(resolved_options),
      cores_(ChooseCores(options_.cores, options_.threads)),
      symbols_(graph.symbols) {
  int input_symbols = 0;
  for (const auto& input : graph.inputs) {
    inputs_.push_back(*input);
    for (const ir::Dim& extent : input->shape)
      input_symbols = std::max(input_symbols, extent.NewestSymbol() + 1);
  }
  if (resolved_options.optimize) passes::SimplifyControlFlow(graph);
  // Inner graphs first: a pass may drop the node that owns one.
  const std::vector<ir::Graph*> graphs = ir::AllGraphs(graph);
  for (ir::Graph* each : graphs | std::views::reverse)
    passes::RunPasses(*each, resolved_options.optimize);

  // A device's driver may take any time to start and to compile kernels, whatever the model.
  std::optional<Limits::Pause> untimed;
  if (!UsesOnlyHost(options_)) untimed.emplace();
  backends_ = MakeBackends(options_);
  std::vector<const runtime::Backend*> backends;
  backends.reserve(backends_.size());
  for (const auto& backend : backends_) backends.push_back(backend.get());
  plan_ = std::make_unique<runtime::Plan>(graph, backends, input_symbols);
}

GraphRunner::GraphRunner(const CompiledGraph& graph, const SessionOptions& options,
                         std::shared_ptr<runtime::Workspaces> workspaces)
    : graph_(graph),
      workspaces_(std::move(workspaces)),
      gpu_(Uses(graph.options_, Device::kCuda)
               ? &runtime::LoadGpuModule().Attach(*workspaces_, graph.options_.gpu, options.stream)
               : nullptr),
      outputs_on_gpu_(gpu_ != nullptr && options.outputs_on_gpu),
      bindings_(*graph.symbols_),
      runner_([&] {
        Check(options.threads >= 0, "the number of threads is {}", options.threads);
        workspaces_->threads = options.threads;
        runtime::SeedRandomNumbers(*workspaces_, options.seed);
        const PinnedThread pinned(graph.cores_);  // The workers start here, and inherit the cores.
        return runtime::PlanRunner(*graph.plan_, *workspaces_, outputs_on_gpu_);
      }()) {}

const std::vector<Tensor>& GraphRunner::Run(std::span<const Tensor> inputs,
                                            std::vector<StepProfile>* profile) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ir::Shape& shape = graph_.inputs_[i].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!shape[axis].is_constant())
        bindings_.Set(shape[axis].NewestSymbol(), inputs[i].shape()[axis]);
    }
  }
  const PinnedThread pinned(graph_.cores_);
  if (gpu_ != nullptr) gpu_->device_seconds = 0;
  runner_.Run(inputs, bindings_, outputs_, profile);
  for (Tensor& output : outputs_) {
    if (output.on_gpu() != outputs_on_gpu_)
      output = outputs_on_gpu_ ? output.ToGpu(graph_.options_.gpu) : output.ToHost();
  }
  return outputs_;
}

}  // namespace skiff
