// A compiled graph: a sequence of stages, each of which is a back end's partition or a node that
// the runtime runs itself. Tensors that pass between stages live in numbered slots.
#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "ir/graph.h"
#include "runtime/backend.h"

namespace skiff::runtime {

// The nodes of a graph that are to run, in order, and the values that they are to give.
struct Selection {
  std::vector<const ir::Node*> nodes;
  std::vector<const ir::Value*> outputs;
};

// Selects what the graph needs to give these values in place of its own outputs.
Selection Select(const ir::Graph& graph, std::vector<const ir::Value*> outputs);

class Plan {
 public:
  // Each node goes to the first back end that takes it. `bound_symbols` is the number of symbols
  // that are bound before the graph runs.
  Plan(const ir::Graph& graph, std::span<const Backend* const> backends, int bound_symbols);
  Plan(const ir::Graph& graph, const Selection& selection, std::span<const Backend* const> backends,
       int bound_symbols);

  std::vector<StepInfo> Steps() const;

 private:
  friend class PlanRunner;

  struct Stage {
    std::unique_ptr<Executable> executable;
    std::vector<int> inputs;
    std::vector<int> outputs;
    int bound_symbols = 0;                      // How many are bound when it starts.
    std::vector<ir::Requirement> requirements;  // Those that no earlier stage could check.
  };
  struct Output {
    int slot = 0;
    bool is_computed = false;  // If not, it is an input or a constant.
  };

  std::vector<Stage> stages_;
  std::vector<Tensor> initial_slots_;  // The graph's inputs come first. Constants are filled in.
  std::vector<Output> outputs_;
  std::vector<ir::Requirement> last_requirements_;  // They depend on the last stage's symbols.
};

// One session's state for a plan, which must outlive it.
class PlanRunner {
 public:
  // With `outputs_on_gpu`, the graph's outputs may be left in GPU memory.
  PlanRunner(const Plan& plan, Workspaces& workspaces, bool outputs_on_gpu = false);

  // `bindings` describe the inputs. The outputs share no memory with the inputs, and their memory
  // is reused by the next run unless they are still held elsewhere.
  void Run(std::span<const Tensor> inputs, ir::Bindings& bindings, std::vector<Tensor>& outputs,
           std::vector<StepProfile>* profile);
  size_t ReleaseMemory();

  // The parts of Run, for a loop that must not allocate: set the inputs, run, and read the outputs,
  // which may be inputs or constants and are overwritten by the next run.
  void SetInput(size_t index, const Tensor& tensor) { slots_[index] = tensor; }
  void RunStages(ir::Bindings& bindings, std::vector<StepProfile>* profile);
  const Tensor& output(size_t index) const { return slots_[plan_.outputs_[index].slot]; }
  // If the output is computed, trades it for `spare`, whose memory the next run then reuses.
  void Recycle(size_t index, Tensor& spare) {
    if (plan_.outputs_[index].is_computed) std::swap(slots_[plan_.outputs_[index].slot], spare);
  }

 private:
  struct StageState {
    std::unique_ptr<Execution> execution;
    std::vector<const Tensor*> inputs;
    std::vector<Tensor*> outputs;
    std::vector<Residence> residences;
    // The values, in its last run, of the symbols that were bound since the stage before it.
    Ints symbol_values;
  };

  const Plan& plan_;
  std::vector<Tensor> slots_;
  std::vector<StageState> stages_;
  size_t current_stages_ = 0;  // How many stages the last run completed.
};

}  // namespace skiff::runtime
