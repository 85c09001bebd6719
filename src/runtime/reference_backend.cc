#include "runtime/reference_backend.h"

#include <unordered_map>

#include "base/stopwatch.h"
#include "reference/evaluate.h"

namespace skiff::runtime {
namespace {

class Interpreter final : public Executable {
 public:
  explicit Interpreter(const Partition& partition) {
    std::unordered_map<const ir::Value*, size_t> indices;
    const auto index_of = [&](const ir::Value* value) {
      const auto [entry, is_new] = indices.try_emplace(value, indices.size());
      if (is_new)
        variables_.push_back({value->is_constant ? reference::Evaluate(value) : Tensor()});
      variables_[entry->second].last_step = steps_.size();
      return entry->second;
    };
    for (const ir::Value* input : partition.inputs) index_of(input);
    for (const ir::Node* node : partition.nodes) {
      Step step{reference::Computation(*node), StepRecord(*node, "reference")};
      for (const ir::Value* input : node->inputs) step.inputs.push_back(index_of(input));
      for (const auto& output : node->outputs) step.outputs.push_back(index_of(output.get()));
      steps_.push_back(std::move(step));
    }
    for (const ir::Value* output : partition.outputs) outputs_.push_back(index_of(output));
  }

  std::unique_ptr<Execution> Start(Workspaces&) const override {
    return std::make_unique<Runner>(*this);
  }

  std::vector<StepInfo> Steps() const override {
    std::vector<StepInfo> steps;
    steps.reserve(steps_.size());
    for (const Step& step : steps_) steps.push_back(step.record.info());
    return steps;
  }

 private:
  struct Variable {
    Tensor tensor;
    size_t last_step = 0;
  };
  struct Step {
    reference::Computation computation;
    StepRecord record;
    std::vector<size_t> inputs;
    std::vector<size_t> outputs;
  };

  class Runner final : public Execution {
   public:
    explicit Runner(const Interpreter& interpreter) : interpreter_(interpreter) {}
    void Run(const Request& request) override { interpreter_.Run(request); }

   private:
    const Interpreter& interpreter_;
  };

  void Run(const Request& request) const {
    std::vector<Variable> variables = variables_;
    for (size_t i = 0; i < request.inputs.size(); ++i) variables[i].tensor = *request.inputs[i];
    for (size_t s = 0; s < steps_.size(); ++s) {
      const Step& step = steps_[s];
      const Stopwatch stopwatch;
      std::vector<Tensor> inputs;
      inputs.reserve(step.inputs.size());
      for (size_t index : step.inputs) inputs.push_back(variables[index].tensor);
      const std::vector<Tensor> results = step.computation.Run(inputs, request.bindings);
      for (size_t i = 0; i < results.size(); ++i) variables[step.outputs[i]].tensor = results[i];
      for (size_t index : step.inputs) {
        if (variables[index].last_step == s) variables[index].tensor = Tensor();
      }
      if (request.profile != nullptr)
        request.profile->push_back(step.record.Profile(request.bindings, stopwatch.Seconds()));
    }
    for (size_t i = 0; i < outputs_.size(); ++i)
      *request.outputs[i] = variables[outputs_[i]].tensor;
  }

  std::vector<Variable> variables_;  // The partition's inputs come first.
  std::vector<Step> steps_;
  std::vector<size_t> outputs_;
};

class ReferenceBackend final : public Backend {
 public:
  bool Takes(const ir::Node& node) const override { return NestedOf(node.op) == nullptr; }
  std::unique_ptr<Executable> Compile(const Partition& partition) const override {
    return std::make_unique<Interpreter>(partition);
  }
};

}  // namespace

std::unique_ptr<Backend> MakeReferenceBackend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace skiff::runtime
