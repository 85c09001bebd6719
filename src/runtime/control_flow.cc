#include "runtime/control_flow.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "runtime/loop_states.h"
#include "runtime/plan.h"

namespace skiff::runtime {
namespace {

// An extent of a state or a result, which gives one of the node's own symbols its value.
struct Binding {
  size_t tensor;
  size_t axis;
  int symbol;
};

struct InnerGraph {
  InnerGraph(const ir::Graph& graph, const Selection& selection,
             std::span<const Backend* const> backends, int bound_symbols)
      : plan(graph, selection, backends, bound_symbols), input_count(graph.inputs.size()) {}

  Plan plan;
  size_t input_count;
};

// What is kept of the node once its graph is gone.
struct Compiled {
  std::deque<InnerGraph> graphs;
  std::vector<Binding> bindings;
  std::vector<ir::Type> results;
  std::vector<StateUpdate> states;
  size_t sequences = 0;
  bool reverse = false;
};

void CopyBytes(const void* source, size_t bytes, void* target) {
  std::copy_n(static_cast<const std::byte*>(source), bytes, static_cast<std::byte*>(target));
}

bool Holds(const Tensor& condition) { return *condition.data<bool>(); }

class InnerExecution : public Execution {
 public:
  InnerExecution(const Compiled& compiled, Workspaces& workspaces)
      : node_(compiled), states_(compiled.states) {
    for (const InnerGraph& graph : compiled.graphs) runners_.emplace_back(graph.plan, workspaces);
  }

  void Run(const Request& request) final {
    totals_.clear();
    Execute(request);
    // Holding on to an input would keep its maker from reusing the memory.
    for (size_t graph = 0; graph < runners_.size(); ++graph) {
      for (size_t i = 0; i < node_.graphs[graph].input_count; ++i)
        runners_[graph].SetInput(i, none_);
    }
    if (request.profile != nullptr)
      std::ranges::move(totals_, std::back_inserter(*request.profile));
  }

  size_t ReleaseMemory() final {
    size_t bytes = states_.ReleaseMemory();
    for (PlanRunner& runner : runners_) bytes += runner.ReleaseMemory();
    return bytes;
  }

 protected:
  virtual void Execute(const Request& request) = 0;

  // A profile has each step once, with the sums over all iterations.
  void RunGraph(PlanRunner& runner, const Request& request) {
    if (request.profile == nullptr) return runner.RunStages(request.bindings, nullptr);
    std::vector<StepProfile> steps;
    runner.RunStages(request.bindings, &steps);
    for (size_t i = 0; i < steps.size(); ++i) {
      if (i == totals_.size()) totals_.push_back({steps[i].step});
      totals_[i].seconds += steps[i].seconds;
      totals_[i].flops += steps[i].flops;
      totals_[i].bytes += steps[i].bytes;
    }
  }

  void BindExtents(const Request& request) const {
    for (const Binding& binding : node_.bindings)
      request.bindings.Set(binding.symbol, request.outputs[binding.tensor]->shape()[binding.axis]);
  }

  const Compiled& node_;
  std::deque<PlanRunner> runners_;
  LoopStates states_;

 private:
  const Tensor none_;
  std::vector<StepProfile> totals_;
};

class IfExecution final : public InnerExecution {
 public:
  using InnerExecution::InnerExecution;

 private:
  void Execute(const Request& request) override {
    const size_t taken = Holds(*request.inputs[0]) ? 0 : 1;
    const size_t first_input = 1 + taken * node_.graphs[0].input_count;
    PlanRunner& branch = runners_[taken];
    for (size_t i = 0; i < node_.graphs[taken].input_count; ++i)
      branch.SetInput(i, *request.inputs[first_input + i]);
    RunGraph(branch, request);
    for (size_t i = 0; i < request.outputs.size(); ++i)
      CopyTensor(branch.output(i), *request.outputs[i]);
    BindExtents(request);
  }
};

class WhileExecution final : public InnerExecution {
 public:
  using InnerExecution::InnerExecution;

 private:
  void Execute(const Request& request) override {
    PlanRunner& body = runners_[0];
    const auto operands = request.inputs.subspan(1);
    states_.Start(operands, request.outputs);
    for (size_t i = node_.states.size(); i < operands.size(); ++i) body.SetInput(i, *operands[i]);
    BindExtents(request);
    for (bool goes_on = Holds(*request.inputs[0]); goes_on;) {
      states_.PassTo(body);
      RunGraph(body, request);
      goes_on = Holds(body.output(0));
      states_.Advance(body, request.bindings);
      BindExtents(request);
    }
    states_.Finish();
  }
};

class RecurExecution final : public InnerExecution {
 public:
  using InnerExecution::InnerExecution;

 private:
  void Execute(const Request& request) override {
    PlanRunner& body = runners_[0];
    const size_t states = node_.states.size();
    const auto sequences = request.inputs.subspan(states, node_.sequences);
    states_.Start(request.inputs, request.outputs);
    for (size_t i = states; i < request.outputs.size(); ++i)
      request.outputs[i]->Reset(node_.results[i].dtype, request.bindings(node_.results[i].shape));
    for (size_t i = states + node_.sequences; i < request.inputs.size(); ++i)
      body.SetInput(i, *request.inputs[i]);
    items_.resize(sequences.size());
    for (size_t i = 0; i < sequences.size(); ++i) {
      const Ints& shape = sequences[i]->shape();
      items_[i].Reset(sequences[i]->dtype(), {shape.begin() + 1, shape.end()});
      body.SetInput(states + i, items_[i]);
    }

    const int64_t length = sequences[0]->shape()[0];
    for (int64_t time = 0; time < length; ++time) {
      const int64_t index = node_.reverse ? length - 1 - time : time;
      for (size_t i = 0; i < sequences.size(); ++i) {
        const size_t bytes = items_[i].bytes();
        CopyBytes(static_cast<const std::byte*>(sequences[i]->raw()) + index * bytes, bytes,
                  items_[i].raw());
      }
      states_.PassTo(body);
      RunGraph(body, request);
      for (size_t i = states; i < request.outputs.size(); ++i) {
        const Tensor& item = body.output(i);
        CopyBytes(item.raw(), item.bytes(),
                  static_cast<std::byte*>(request.outputs[i]->raw()) + index * item.bytes());
      }
      states_.Advance(body, request.bindings);
    }
    states_.Finish();
  }

  std::vector<Tensor> items_;
};

template <typename Running>
class ControlFlow final : public Executable {
 public:
  explicit ControlFlow(Compiled compiled) : compiled_(std::move(compiled)) {}

  std::unique_ptr<Execution> Start(Workspaces& workspaces) const override {
    return std::make_unique<Running>(compiled_, workspaces);
  }

  std::vector<StepInfo> Steps() const override {
    std::vector<StepInfo> steps;
    for (const InnerGraph& graph : compiled_.graphs)
      std::ranges::move(graph.plan.Steps(), std::back_inserter(steps));
    return steps;
  }

 private:
  Compiled compiled_;
};

void FindBindings(const ir::Shape& shape, size_t tensor, int first_symbol,
                  std::vector<Binding>& bindings) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int symbol = shape[axis].NewestSymbol();
    if (symbol >= first_symbol) bindings.push_back({tensor, axis, symbol});
  }
}

// Whether a loop is better left to the CPU. Each iteration costs an accelerator a round trip to the
// host, in which the CPU can do an estimated kFlopsOfTrip operations.
bool IsCheaperOnHost(const ir::Graph& body) {
  constexpr double kFlopsOfTrip = 1e7;
  double flops = 0;
  for (const auto& node : body.nodes)
    flops += node->is_constant() ? 0 : CountFlops(*node).Typical();
  return flops < kFlopsOfTrip;
}

}  // namespace

std::unique_ptr<Executable> CompileControlFlow(const ir::Node& node,
                                               std::span<const Backend* const> backends,
                                               int bound_symbols) {
  const ir::Nested& nested = *ir::NestedOf(node.op);
  const auto* recur = node.As<ir::Recur>();
  Compiled compiled;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    compiled.results.push_back(*node.outputs[i]);
    if (recur != nullptr) continue;
    FindBindings(nested.shapes[i], i, nested.first_symbol, compiled.bindings);
  }
  if (node.As<ir::While>() != nullptr) {
    for (const Binding& binding : compiled.bindings)
      bound_symbols = std::max(bound_symbols, binding.symbol + 1);
  }
  if (node.As<ir::If>() == nullptr && IsCheaperOnHost(*nested.graphs[0]))
    backends = backends.last(1);
  if (node.As<ir::While>() != nullptr) {
    if (auto on_device = backends[0]->CompileLoop(node, bound_symbols)) return on_device;
  }
  // A While's body gives its condition first, and a branch has no states.
  const size_t first_state = recur != nullptr ? 0 : 1;
  const size_t states = recur != nullptr                  ? recur->states
                        : node.As<ir::While>() != nullptr ? node.outputs.size()
                                                          : 0;
  for (const auto& graph : nested.graphs) {
    LoopBody body = PlanLoopBody(*graph, states, first_state);
    compiled.graphs.emplace_back(*graph, body.selection, backends, bound_symbols);
    compiled.states = std::move(body.updates);
  }

  if (node.As<ir::If>() != nullptr)
    return std::make_unique<ControlFlow<IfExecution>>(std::move(compiled));
  if (recur == nullptr) return std::make_unique<ControlFlow<WhileExecution>>(std::move(compiled));
  compiled.sequences = recur->sequences;
  compiled.reverse = recur->reverse;
  return std::make_unique<ControlFlow<RecurExecution>>(std::move(compiled));
}

}  // namespace skiff::runtime
