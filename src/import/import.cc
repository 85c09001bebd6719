#include "import/import.h"

#include <algorithm>

#include "base/check.h"
#include "import/buffers.h"
#include "import/rule.h"
#include "import/scope.h"
#include "reference/evaluate.h"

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

void RefuseUnsupported(formats::Dialect dialect, const std::map<std::string, int>& operators,
                       const CustomOperators& custom) {
  std::string missing;
  for (const auto& [type, count] : operators) {
    Check(!type.empty(), "the program is damaged: an operator has no type");
    if (FindRule(dialect, type) != nullptr || custom.Find(dialect, type) != nullptr) continue;
    const std::string_view marked = MarkedAsCustom(type);
    missing += missing.empty() ? "" : ", ";
    missing += marked.empty() ? type : Format("{} (a custom operator)", marked);
  }
  Check(missing.empty(), "the model uses operators that Skiff does not support: {}", missing);
}

void RefuseUnread(const std::set<std::string>& unread) {
  std::string list;
  for (const std::string& what : unread) list += (list.empty() ? "" : ", ") + what;
  Check(list.empty(), "the model uses attributes or operands that Skiff does not support: {}",
        list);
}

// Many programs declare sequence offsets (LoD) and never read them. Their callers need not give
// any.
bool ReadsSequences(const std::map<std::string, int>& operators) {
  return std::ranges::any_of(operators, [](const auto& entry) {
    const std::string& type = entry.first;
    return (type.starts_with("sequence_") && type != "sequence_mask") || type.starts_with("roi_") ||
           type == "psroi_pool" || type.ends_with("_fpn_proposals") || type == "gru" ||
           type == "lstm" || type == "crf_decoding" || type == "ctc_align" || type == "lod_reset" ||
           type == "box_clip" || type.starts_with("multiclass_nms");
  });
}

void AddInputs(Scope& scope, ImportedModel& model) {
  for (const formats::Port& port : scope.program().inputs) {
    const formats::Variable& variable = scope.program().variables[port.variable];
    Check(variable.dtype && variable.shape && !variable.is_array,
          "the input '{}' is not a tensor of a supported type", port.name);
    model.signature.inputs.push_back({port.name, *variable.dtype, *variable.shape});
    const Expr input(scope.builder(),
                     model.graph.AddInput(port.name, *variable.dtype, *variable.shape));
    scope.Write(port.variable, {input.Cast(ComputeType(input.dtype()))});
  }
  if (!ReadsSequences(model.signature.operators)) return;
  for (size_t i = 0; i < model.signature.inputs.size(); ++i) {
    const formats::Port& port = scope.program().inputs[i];
    if (!scope.program().variables[port.variable].has_sequences) continue;
    const Expr offsets(scope.builder(),
                       model.graph.AddInput(port.name + ".lod", DType::kInt64, {2}));
    scope.Write(port.variable, {scope.Read(port.variable).tensor, offsets});
    model.signature.sequence_inputs.push_back(i);
  }
}

void AddOutputs(Scope& scope, ImportedModel& model) {
  scope.builder().set_origin("fetch");
  for (const formats::Port& port : scope.program().outputs) {
    const formats::Variable& variable = scope.program().variables[port.variable];
    Expr output = scope.Read(port.variable).tensor;
    Check(output.defined(), "the output '{}' is an array of tensors", port.name);
    Check(!scope.HoldsComplex(port.variable),
          "the output '{}' is complex: convert it with paddle.as_real", port.name);
    if (variable.dtype && ComputeType(*variable.dtype) == output.dtype())
      output = output.Cast(*variable.dtype);
    Ints shape;
    for (const Dim& extent : output.shape())
      shape.push_back(extent.is_constant() ? extent.value() : -1);
    if (variable.shape && variable.shape->size() == shape.size() &&
        scope.program().dialect != formats::Dialect::kLite) {
      shape = *variable.shape;
    }
    model.signature.outputs.push_back({port.name, output.dtype(), shape});
    model.graph.AddOutput(output.value());
  }
  for (size_t i = 0; i < model.signature.outputs.size(); ++i) {
    const Expr offsets = scope.OffsetsOf(scope.program().outputs[i].variable);
    if (!offsets.defined()) continue;
    model.graph.AddOutput(offsets.value());
    model.sequence_outputs.push_back(i);
  }
}

// A probe never reaches the outputs, so they are described as the program declares them.
void DeclareOutputs(const formats::Program& program, Signature& signature) {
  for (const formats::Port& port : program.outputs) {
    const formats::Variable& variable = program.variables[port.variable];
    signature.outputs.push_back(
        {port.name, variable.dtype.value_or(DType::kFloat32), variable.shape.value_or(Ints{})});
  }
}

bool DrawsRandomNumbers(const ir::Node& node) {
  const ir::Nested* nested = ir::NestedOf(node.op);
  if (nested == nullptr) return node.As<ir::Random>() != nullptr;
  return std::ranges::any_of(nested->graphs, [](const auto& graph) {
    return std::ranges::any_of(graph->nodes,
                               [](const auto& inner) { return DrawsRandomNumbers(*inner); });
  });
}

// To get the numbers that the whole program would, a probe must also make the draws before them.
void KeepRandomNumbers(ir::Graph& probe) {
  for (const auto& node : probe.nodes) {
    if (!DrawsRandomNumbers(*node)) continue;
    for (const auto& output : node->outputs) probe.AddOutput(output.get());
  }
}

// A buffer's extents are symbols, since a run may change them, as when it grows a cache.
void AddBufferInputs(Scope& scope, const std::vector<int>& buffers, ImportedModel& model) {
  for (int id : buffers) {
    Check(!scope.HoldsComplex(id), "the buffer '{}' is complex",
          scope.program().variables[id].name);
    const Expr stored = scope.Read(id).tensor;
    model.signature.buffers.push_back(reference::Evaluate(stored.value()));
    scope.Write(
        id, {stored.Sibling(model.graph.AddInput(scope.program().variables[id].name, stored.dtype(),
                                                 ir::ToInts(stored.shape())))});
  }
}

void AddBufferOutputs(Scope& scope, const std::vector<int>& buffers, ImportedModel& model) {
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Tensor& stored = model.signature.buffers[i];
    Expr next = scope.Read(buffers[i]).tensor;
    // Paddle's releases disagree on whether a scalar has one axis or none.
    if (next.defined() && stored.size() == 1 && next.rank() != std::ssize(stored.shape()))
      next = next.Reshape(ir::ToShape(stored.shape()));
    Check(next.defined() && next.rank() == std::ssize(stored.shape()) &&
              next.dtype() == stored.dtype(),
          "the buffer '{}' changes its element type or its number of axes",
          scope.program().variables[buffers[i]].name);
    model.graph.AddOutput(next.value());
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

ImportedModel Import(const formats::Program& program, const std::optional<Answers>& answers,
                     const CustomOperators& custom) {
  ImportedModel model;
  model.signature.operators = CountOperators(program);
  RefuseUnsupported(program.dialect, model.signature.operators, custom);
  Translation translation(program, answers);
  translation.custom = custom;
  ir::Builder builder(model.graph);
  Scope scope(translation, builder);
  AddInputs(scope, model);
  const std::vector<int> buffers = FindBuffers(program);
  AddBufferInputs(scope, buffers, model);
  translation.input_symbols = model.graph.symbols->count();
  try {
    scope.Emit(program.blocks[0]);
    AddOutputs(scope, model);
    AddBufferOutputs(scope, buffers, model);
  } catch (const Unanswered& stop) {
    // A probe has to start at the first question, so no guess may come before it.
    if (!answers && !translation.assumptions.answers().empty())
      return Import(program, Answers{}, custom);
    model.is_probe = true;
    DeclareOutputs(program, model.signature);
    model.graph.AddOutput(stop.question.Flat().Cast(DType::kFloat64).value());
    KeepRandomNumbers(model.graph);
  }
  RefuseUnread(translation.unread);
  model.answers = translation.assumptions.answers();
  model.graph.RemoveUnusedNodes();
  for (const ir::Graph* graph : ir::AllGraphs(model.graph))
    RefuseContradictions(graph->requirements);
  translation.folding.Fit(model.graph);
  return model;
}

}  // namespace skiff::import
