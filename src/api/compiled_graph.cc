#include "api/compiled_graph.h"

#include <algorithm>
#include <ranges>

#include "backends/cpu/backend.h"
#include "base/check.h"
#include "passes/passes.h"
#include "runtime/reference_backend.h"

namespace skiff {
namespace {

// In order of preference.
std::vector<std::unique_ptr<runtime::Backend>> MakeBackends(const Options& options) {
  std::vector<std::unique_ptr<runtime::Backend>> backends;
  if (options.device == Device::kCuda)
    backends.push_back(runtime::LoadGpuModule().MakeBackend(options));
  backends.push_back(options.device == Device::kReference
                         ? runtime::MakeReferenceBackend()
                         : cpu::MakeBackend(options.threads, options.precision));
  return backends;
}

}  // namespace

Options ResolveOptions(Options options) {
  if (options.device == Device::kCuda) runtime::LoadGpuModule().Open(options.gpu);
  Check(options.device != Device::kOpenCl, "this build of Skiff has no OpenCL back end");
  Check(options.device != Device::kNpu, "this build of Skiff has no NPU back end");
  Check(options.precision == Precision::kFp32 || options.device != Device::kReference,
        "the reference device has no half precision");
  Check(options.threads >= 0, "the number of threads is {}", options.threads);
  const int available = AvailableThreads();
  options.threads = options.threads == 0 ? available : std::min(options.threads, available);
  return options;
}

CompiledGraph::CompiledGraph(ir::Graph graph, const Options& resolved_options)
    : options_(resolved_options),
      symbols_(graph.symbols),
      backends_(MakeBackends(resolved_options)) {
  int input_symbols = 0;
  for (const auto& input : graph.inputs) {
    inputs_.push_back(*input);
    for (const ir::Dim& extent : input->shape)
      input_symbols = std::max(input_symbols, extent.NewestSymbol() + 1);
  }
  // Inner graphs first: a pass may drop the node that owns one.
  const std::vector<ir::Graph*> graphs = ir::AllGraphs(graph);
  for (ir::Graph* each : graphs | std::views::reverse)
    passes::RunPasses(*each, resolved_options.optimize);

  std::vector<const runtime::Backend*> backends;
  backends.reserve(backends_.size());
  for (const auto& backend : backends_) backends.push_back(backend.get());
  plan_ = std::make_unique<runtime::Plan>(graph, backends, input_symbols);
}

GraphRunner::GraphRunner(const CompiledGraph& graph, const SessionOptions& options)
    : graph_(graph),
      gpu_(graph.options_.device == Device::kCuda
               ? &runtime::LoadGpuModule().Attach(workspaces_, graph.options_.gpu, options.stream)
               : nullptr),
      outputs_on_gpu_(gpu_ != nullptr && options.outputs_on_gpu),
      bindings_(*graph.symbols_),
      runner_(*graph.plan_, workspaces_, outputs_on_gpu_) {}

const std::vector<Tensor>& GraphRunner::Run(std::span<const Tensor> inputs,
                                            std::vector<StepProfile>* profile) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ir::Shape& shape = graph_.inputs_[i].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!shape[axis].is_constant())
        bindings_.Set(shape[axis].NewestSymbol(), inputs[i].shape()[axis]);
    }
  }
  if (gpu_ != nullptr) gpu_->device_seconds = 0;
  runner_.Run(inputs, bindings_, outputs_, profile);
  for (Tensor& output : outputs_) {
    if (output.on_gpu() != outputs_on_gpu_)
      output = outputs_on_gpu_ ? output.ToGpu(graph_.options_.gpu) : output.ToHost();
  }
  return outputs_;
}

}  // namespace skiff
