#include "runtime/plan.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/check.h"
#include "base/limits.h"
#include "reference/evaluate.h"
#include "reference/kernels.h"
#include "runtime/control_flow.h"
#include "runtime/custom.h"
#include "runtime/deadline.h"
#include "runtime/random.h"

namespace skiff::runtime {
namespace {

class ExtentReader final : public Executable {
 public:
  explicit ExtentReader(const ir::Node& node)
      : op_(*node.As<ir::ReadExtents>()), origin_(node.origin) {}

  std::unique_ptr<Execution> Start(Workspaces&) const override {
    return std::make_unique<Reading>(*this);
  }
  std::vector<StepInfo> Steps() const override { return {}; }

 private:
  class Reading final : public Execution {
   public:
    explicit Reading(const ExtentReader& reader) : reader_(reader) {}

    void Run(const Request& request) override {
      int symbol = reader_.op_.first_symbol;
      for (int64_t value : reference::ToInts(*request.inputs[0])) {
        Check(value >= 0 || !reader_.op_.non_negative, "{}: the size {} is negative",
              reader_.origin_, value);
        request.bindings.Set(symbol++, value);
      }
    }

   private:
    const ExtentReader& reader_;
  };

  ir::ReadExtents op_;
  std::string origin_;
};

struct Assignment {
  const Backend* backend;  // It is null for a node that the runtime runs itself.
  Partition partition;
};

const Backend* ChooseBackend(const ir::Node& node, std::span<const Backend* const> backends) {
  if (node.As<ir::ReadExtents>() != nullptr || node.As<ir::Random>() != nullptr) return nullptr;
  // The preferred device may run a whole loop itself.
  if (ir::NestedOf(node.op) != nullptr) {
    const bool is_loop = node.As<ir::While>() != nullptr || node.As<ir::Recur>() != nullptr;
    return is_loop && backends[0]->Takes(node) ? backends[0] : nullptr;
  }
  const auto backend =
      std::ranges::find_if(backends, [&](const Backend* b) { return b->Takes(node); });
  Check(backend != backends.end(), "{}: no device runs {}", node.origin, NameOf(node.op));
  return *backend;
}

// Cuts the graph into partitions of consecutive nodes that go to one back end. A value that is read
// outside the partition that makes it becomes an output there, and an input where it is read.
std::vector<Assignment> Assign(const Selection& selection,
                               std::span<const Backend* const> backends) {
  std::vector<Assignment> assignments;
  std::unordered_map<const ir::Value*, size_t> made_in;
  std::unordered_set<const ir::Value*> exported;
  std::unordered_map<const ir::Value*, size_t> last_read_in;
  const auto export_value = [&](const ir::Value* value) {
    const auto maker = made_in.find(value);
    if (maker != made_in.end() && exported.insert(value).second) {
      assignments[maker->second].partition.outputs.push_back(value);
    }
  };
  for (const ir::Node* node : selection.nodes) {
    if (node->is_constant()) continue;
    const Backend* backend = ChooseBackend(*node, backends);
    if (backend == nullptr || assignments.empty() || assignments.back().backend != backend)
      assignments.push_back({backend});
    const size_t current = assignments.size() - 1;
    Partition& partition = assignments.back().partition;
    partition.nodes.push_back(node);
    for (const ir::Value* input : node->inputs) {
      const bool is_local =
          input->is_constant || (made_in.contains(input) && made_in.at(input) == current);
      if (backend != nullptr && is_local) continue;
      const auto [read, is_new] = last_read_in.try_emplace(input, current);
      const bool is_listed = !is_new && std::exchange(read->second, current) == current;
      if (backend != nullptr && is_listed) continue;
      partition.inputs.push_back(input);
      export_value(input);
    }
    for (const auto& output : node->outputs) {
      made_in[output.get()] = current;
      if (backend == nullptr) export_value(output.get());
    }
  }
  for (const ir::Value* output : selection.outputs) export_value(output);
  return assignments;
}

}  // namespace

Selection Select(const ir::Graph& graph, std::vector<const ir::Value*> outputs) {
  // A value is no longer needed once all its uses have been dropped.
  std::unordered_map<const ir::Value*, int> dropped_uses;
  for (const ir::Value* output : graph.outputs) ++dropped_uses[output];
  for (const ir::Value* output : outputs) --dropped_uses[output];
  const auto is_dropped = [&](const auto& value) {
    const auto dropped = dropped_uses.find(value.get());
    return dropped != dropped_uses.end() && dropped->second == value->uses;
  };
  Selection selection{{}, std::move(outputs)};
  for (const auto& node : graph.nodes | std::views::reverse) {
    if (node->outputs.size() == 1 && ir::NestedOf(node->op) == nullptr &&
        is_dropped(node->outputs[0])) {
      for (const ir::Value* input : node->inputs) ++dropped_uses[input];
    } else {
      selection.nodes.push_back(node.get());
    }
  }
  std::ranges::reverse(selection.nodes);
  return selection;
}

Plan::Plan(const ir::Graph& graph, std::span<const Backend* const> backends, int bound_symbols)
    : Plan(graph, Select(graph, {graph.outputs.begin(), graph.outputs.end()}), backends,
           bound_symbols) {}

Plan::Plan(const ir::Graph& graph, const Selection& selection,
           std::span<const Backend* const> backends, int bound_symbols) {
  std::unordered_map<const ir::Value*, int> slots;
  const auto slot_of = [&](const ir::Value* value) {
    const auto [entry, is_new] = slots.try_emplace(value, static_cast<int>(slots.size()));
    if (is_new)
      initial_slots_.push_back(value->is_constant ? reference::Evaluate(value) : Tensor());
    return entry->second;
  };
  for (const auto& input : graph.inputs) slot_of(input.get());

  // The requirements are keyed by the newest symbol that they depend on.
  std::multimap<int, size_t> unchecked;
  const std::vector<ir::Requirement>& requirements = graph.requirements.all();
  for (size_t i = 0; i < requirements.size(); ++i) {
    unchecked.emplace(
        std::max(requirements[i].actual.NewestSymbol(), requirements[i].expected.NewestSymbol()),
        i);
  }
  // They are taken in the model's order, so that the first operator to fail is the one that is
  // named.
  const auto take_decided = [&](int symbols) {
    std::vector<size_t> indices;
    while (!unchecked.empty() && unchecked.begin()->first < symbols)
      indices.push_back(unchecked.extract(unchecked.begin()).mapped());
    std::ranges::sort(indices);
    std::vector<ir::Requirement> decided;
    decided.reserve(indices.size());
    for (size_t index : indices) decided.push_back(requirements[index]);
    return decided;
  };
  for (const auto& [backend, partition] : Assign(selection, backends)) {
    Stage& stage = stages_.emplace_back();
    stage.bound_symbols = bound_symbols;
    stage.requirements = take_decided(bound_symbols);
    for (const ir::Value* input : partition.inputs) stage.inputs.push_back(slot_of(input));
    for (const ir::Value* output : partition.outputs) stage.outputs.push_back(slot_of(output));

    if (backend != nullptr) {
      stage.executable = backend->Compile(partition);
    } else if (const ir::Nested* nested = ir::NestedOf(partition.nodes[0]->op)) {
      const ir::Node& node = *partition.nodes[0];
      stage.executable = node.As<ir::Custom>() != nullptr
                             ? CompileCustom(node)
                             : CompileControlFlow(node, backends, bound_symbols);
      bound_symbols = std::max(bound_symbols, nested->end_symbol);
    } else if (partition.nodes[0]->As<ir::Random>() != nullptr) {
      stage.executable = CompileRandom(*partition.nodes[0]);
    } else {
      const ir::Node& node = *partition.nodes[0];
      stage.executable = std::make_unique<ExtentReader>(node);
      bound_symbols =
          std::max(bound_symbols, node.As<ir::ReadExtents>()->first_symbol +
                                      static_cast<int>(ir::Volume(node.inputs[0]->shape).value()));
    }
  }
  last_requirements_ = take_decided(INT32_MAX);
  for (const ir::Value* output : selection.outputs) {
    outputs_.push_back({slot_of(output), output->producer != nullptr && !output->is_constant});
  }
}

std::vector<StepInfo> Plan::Steps() const {
  std::vector<StepInfo> steps;
  for (const Stage& stage : stages_)
    std::ranges::move(stage.executable->Steps(), std::back_inserter(steps));
  return steps;
}

PlanRunner::PlanRunner(const Plan& plan, Workspaces& workspaces, bool outputs_on_gpu)
    : plan_(plan), slots_(plan.initial_slots_) {
  workspaces.Get<Deadline>(&CheckDeadline);
  // A tensor that passes from one GPU stage to another stays there, unless the host reads it too.
  std::vector<Residence> residences(slots_.size(), Residence::kGpu);
  for (const Plan::Stage& stage : plan.stages_) {
    if (stage.executable->ReadsGpuMemory()) continue;
    for (int slot : stage.inputs) residences[slot] = Residence::kHost;
  }
  for (const Plan::Output& output : plan.outputs_) {
    if (!outputs_on_gpu) residences[output.slot] = Residence::kHost;
  }
  for (const Plan::Stage& stage : plan.stages_) {
    StageState& state = stages_.emplace_back(StageState{stage.executable->Start(workspaces)});
    for (int slot : stage.inputs) state.inputs.push_back(&slots_[slot]);
    for (int slot : stage.outputs) {
      state.outputs.push_back(&slots_[slot]);
      state.residences.push_back(residences[slot]);
    }
  }
}

void PlanRunner::Run(std::span<const Tensor> inputs, ir::Bindings& bindings,
                     std::vector<Tensor>& outputs, std::vector<StepProfile>* profile) {
  std::ranges::copy(inputs, slots_.begin());
  // Letting go of the last outputs frees their memory for reuse, unless they are these inputs.
  if (inputs.data() != outputs.data()) outputs.clear();
  try {
    RunStages(bindings, profile);
  } catch (...) {
    // The next request may go to another variant, and so never replace these.
    std::fill_n(slots_.begin(), inputs.size(), Tensor());
    throw;
  }
  outputs.clear();
  for (const Plan::Output& output : plan_.outputs_) {
    outputs.push_back(output.is_computed ? slots_[output.slot] : slots_[output.slot].Clone());
  }
  std::fill_n(slots_.begin(), inputs.size(), Tensor());
}

void PlanRunner::RunStages(ir::Bindings& bindings, std::vector<StepProfile>* profile) {
  CheckDeadline();
  // Each stage watches only the symbols that were bound since the one before it.
  const size_t current_stages = std::exchange(current_stages_, 0);
  bool changed = false;
  int watched = 0;
  for (size_t i = 0; i < stages_.size(); ++i) {
    const Plan::Stage& stage = plan_.stages_[i];
    StageState& state = stages_[i];
    const auto values = bindings.symbol_values().first(stage.bound_symbols).subspan(watched);
    watched = stage.bound_symbols;
    changed = changed || i >= current_stages || !std::ranges::equal(values, state.symbol_values);
    if (changed) {
      for (const ir::Requirement& requirement : stage.requirements) requirement.Verify(bindings);
      state.symbol_values.assign(values.begin(), values.end());
    }
    for (int slot : stage.inputs) {
      if (slots_[slot].on_gpu() && !stage.executable->ReadsGpuMemory())
        slots_[slot] = slots_[slot].ToHost();
    }
    state.execution->Run(
        {state.inputs, state.outputs, bindings, changed, profile, state.residences});
    current_stages_ = i + 1;
  }
  for (const ir::Requirement& requirement : plan_.last_requirements_) requirement.Verify(bindings);
}

size_t PlanRunner::ReleaseMemory() {
  size_t bytes = 0;
  for (StageState& stage : stages_) {
    bytes += stage.execution->ReleaseMemory();
    for (Tensor* output : stage.outputs) *output = Tensor();
  }
  return bytes;
}

}  // namespace skiff::runtime
