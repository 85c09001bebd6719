// From a graph to something that runs: the passes, the choice of back ends, and binding inputs.
// Model and Session add files and names to this; tests use it on graphs that they build.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "api/devices.h"
#include "ir/graph.h"
#include "runtime/gpu_module.h"
#include "runtime/plan.h"
#include "skiff/options.h"

namespace skiff {

class CompiledGraph {
 public:
  // The extents of the graph's inputs are constants or its first symbols, in order.
  CompiledGraph(ir::Graph graph, const Options& resolved_options);

  std::vector<StepInfo> Steps() const { return plan_->Steps(); }

 private:
  friend class GraphRunner;

  Options options_;
  std::vector<int> cores_;  // If it is empty, threads are not bound.
  std::shared_ptr<const ir::Symbols> symbols_;
  std::vector<ir::Type> inputs_;
  std::vector<std::unique_ptr<runtime::Backend>> backends_;
  std::unique_ptr<runtime::Plan> plan_;
};

class GraphRunner {
 public:
  // Runners that never run at the same time may share their threads, arenas and stream.
  explicit GraphRunner(
      const CompiledGraph& graph, const SessionOptions& options = {},
      std::shared_ptr<runtime::Workspaces> workspaces = std::make_shared<runtime::Workspaces>());

  // The inputs have the graph's types, ranks and constant extents.
  const std::vector<Tensor>& Run(std::span<const Tensor> inputs,
                                 std::vector<StepProfile>* profile = nullptr);
  size_t ReleaseMemory() { return runner_.ReleaseMemory() + workspaces_->ReleaseMemory(); }
  void* stream() const { return gpu_ != nullptr ? gpu_->stream() : nullptr; }
  double device_seconds() const { return gpu_ != nullptr ? gpu_->device_seconds : 0; }

 private:
  const CompiledGraph& graph_;
  std::shared_ptr<runtime::Workspaces> workspaces_;
  runtime::GpuWorkspace* gpu_;
  bool outputs_on_gpu_;
  ir::Bindings bindings_;
  runtime::PlanRunner runner_;
  std::vector<Tensor> outputs_;
};

}  // namespace skiff
