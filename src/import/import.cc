#include "import/import.h"

#include <algorithm>

#include "base/check.h"
#include "import/rule.h"
#include "import/scope.h"

namespace skiff::import {
namespace {

std::map<std::string, int> CountOperators(const formats::Program& program) {
  std::map<std::string, int> counts;
  // Training can leave blocks behind that no operator owns.
  std::vector<bool> is_run(program.blocks.size());
  is_run[0] = true;
  for (size_t block = 0; block < program.blocks.size(); ++block) {
    if (!is_run[block]) continue;
    for (const formats::Operator& op : program.blocks[block].operators) {
      ++counts[op.type];
      for (int inner : op.blocks) is_run[inner] = true;
    }
  }
  return counts;
}

void RefuseUnsupported(formats::Dialect dialect, const std::map<std::string, int>& operators) {
  std::string missing;
  for (const auto& [type, count] : operators) {
    Check(!type.empty(), "the program is damaged: an operator has no type");
    if (FindRule(dialect, type) == nullptr) missing += (missing.empty() ? "" : ", ") + type;
  }
  Check(missing.empty(), "the model uses operators that Skiff does not support: {}", missing);
}

// Many programs declare sequence offsets (LoD) and never read them. Their callers need not give
// any.
bool ReadsSequences(const std::map<std::string, int>& operators) {
  return std::ranges::any_of(operators, [](const auto& entry) {
    const std::string& type = entry.first;
    return (type.starts_with("sequence_") && type != "sequence_mask") || type.starts_with("roi_") ||
           type.ends_with("_fpn_proposals") || type == "gru" || type == "lstm" ||
           type == "crf_decoding" || type == "ctc_align" || type == "lod_reset" ||
           type == "box_clip" || type.starts_with("multiclass_nms");
  });
}

void AddInputs(Scope& scope, ImportedModel& model) {
  for (const formats::Port& port : scope.program().inputs) {
    const formats::Variable& variable = scope.program().variables[port.variable];
    Check(variable.dtype && variable.shape && !variable.is_array,
          "the input '{}' is not a tensor of a supported type", port.name);
    model.inputs.push_back({port.name, *variable.dtype, *variable.shape});
    const Expr input(scope.builder(),
                     model.graph.AddInput(port.name, *variable.dtype, *variable.shape));
    scope.Write(port.variable, {input.Cast(ComputeType(input.dtype()))});
  }
  if (!ReadsSequences(model.operators)) return;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const formats::Port& port = scope.program().inputs[i];
    if (!scope.program().variables[port.variable].has_sequences) continue;
    const Expr offsets(scope.builder(),
                       model.graph.AddInput(port.name + ".lod", DType::kInt64, {2}));
    scope.Write(port.variable, {scope.Read(port.variable).tensor, offsets});
    model.sequence_inputs.push_back(i);
  }
}

void AddOutputs(Scope& scope, ImportedModel& model) {
  scope.builder().set_origin("fetch");
  for (const formats::Port& port : scope.program().outputs) {
    const formats::Variable& variable = scope.program().variables[port.variable];
    Expr output = scope.Read(port.variable).tensor;
    Check(output.defined(), "the output '{}' is an array of tensors", port.name);
    if (variable.dtype && ComputeType(*variable.dtype) == output.dtype())
      output = output.Cast(*variable.dtype);
    Ints shape;
    for (const Dim& extent : output.shape())
      shape.push_back(extent.is_constant() ? extent.value() : -1);
    if (variable.shape && variable.shape->size() == shape.size() &&
        scope.program().dialect != formats::Dialect::kLite) {
      shape = *variable.shape;
    }
    model.outputs.push_back({port.name, output.dtype(), shape});
    model.graph.AddOutput(output.value());
  }
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    const Expr offsets = scope.OffsetsOf(scope.program().outputs[i].variable);
    if (!offsets.defined()) continue;
    model.graph.AddOutput(offsets.value());
    model.sequence_outputs.push_back(i);
  }
}

// When a requirement fixes an extent, passes and kernels treat it as a constant and size their
// weights by it. So requirements that contradict each other must be refused now, not at run time.
void RefuseContradictions(const ir::Requirements& requirements) {
  for (ir::Requirement requirement : requirements.all()) {
    requirement.actual = requirements.Settled(requirement.actual);
    requirement.expected = requirements.Settled(requirement.expected);
    if (requirement.actual.is_constant() && requirement.expected.is_constant())
      requirement.Verify({});
  }
}

}  // namespace

ImportedModel Import(const formats::Program& program) {
  ImportedModel model;
  model.operators = CountOperators(program);
  RefuseUnsupported(program.dialect, model.operators);
  Translation translation(program);
  ir::Builder builder(model.graph);
  Scope scope(translation, builder);
  AddInputs(scope, model);
  translation.input_symbols = model.graph.symbols->count();
  scope.Emit(program.blocks[0]);
  AddOutputs(scope, model);
  model.graph.RemoveUnusedNodes();
  FoldingBudget folding(program);
  for (const ir::Graph* graph : ir::AllGraphs(model.graph)) {
    folding.Spend(graph->nodes);
    RefuseContradictions(graph->requirements);
  }
  return model;
}

}  // namespace skiff::import
