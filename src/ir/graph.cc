#include "ir/graph.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/check.h"

namespace skiff::ir {

bool Node::IsNeeded() const {
  const Nested* nested = NestedOf(op);
  return As<ReadExtents>() != nullptr ||
         (nested != nullptr && nested->end_symbol > nested->first_symbol) ||
         std::ranges::any_of(outputs, [](const auto& value) { return value->uses > 0; });
}

std::string Node::Describe(std::string_view kernel) const {
  std::string text(kernel.empty() ? NameOf(op) : kernel);
  for (const EpilogueOp& fused : epilogue) text += Format(" +{}", NameOf(fused.function.fn));
  return text;
}

Epilogue ElementwiseOpsOf(const Node& node) {
  Epilogue ops = node.epilogue;
  if (const auto* elementwise = node.As<Elementwise>())
    ops.insert(ops.begin(), {elementwise->function, node.arity == 2 ? 1 : -1});
  return ops;
}

void Requirement::Verify(const Bindings& bindings) const {
  const int64_t is = bindings(actual);
  const int64_t wanted = bindings(expected);
  switch (relation) {
    case Relation::kEqual:
      return Check(is == wanted, "{} is {}, but must be {}", subject, is, wanted);
    case Relation::kAtLeast:
      return Check(is >= wanted, "{} is {}, but must be at least {}", subject, is, wanted);
    case Relation::kEqualOrOne:
      return Check(is == wanted || is == 1, "{} is {}, which does not broadcast to {}", subject, is,
                   wanted);
  }
}

void Requirements::Add(Requirement requirement) {
  const auto& [actual, relation, expected, subject] = requirement;
  if (!by_actual_[actual][relation].insert(expected).second) return;
  if (relation == Requirement::Relation::kEqual) {
    if (expected.is_constant()) constants_.emplace(actual, expected);
    if (actual.is_constant()) constants_.emplace(expected, actual);
  }
  all_.push_back(std::move(requirement));
}

const Dim& Requirements::Settled(const Dim& extent) const {
  const auto found = constants_.find(extent);
  return found == constants_.end() ? extent : found->second;
}

Value* Graph::AddInput(Type type) {
  Check(type.rank() <= kMaxRank, "an input has {} axes; the limit is {}", type.rank(), kMaxRank);
  return inputs.emplace_back(std::make_unique<Value>(Value{std::move(type)})).get();
}

Value* Graph::AddInput(const std::string& name, DType dtype, const Ints& declared) {
  Shape shape;
  for (size_t axis = 0; axis < declared.size(); ++axis) {
    // One request, of a page-sized image or a paragraph of tokens.
    const int64_t guess = axis == 0 ? 1 : declared.size() == 4 ? 512 : 128;
    shape.push_back(
        symbols->New(Format("{}.{}", name, axis), declared[axis] > 0 ? declared[axis] : guess));
  }
  return AddInput({dtype, std::move(shape)});
}

void Graph::AddOutput(Value* value) {
  ++value->uses;
  outputs.push_back(value);
}

void Graph::RemoveUnusedNodes() {
  for (auto& node : nodes | std::views::reverse) {
    if (node->IsNeeded()) continue;
    for (Value* input : node->inputs) --input->uses;
    node.reset();
  }
  std::erase(nodes, nullptr);
}

void Graph::Settle(Shape& shape) const {
  for (Dim& extent : shape) {
    if (!extent.is_constant()) extent = requirements.Settled(extent);
  }
}

std::vector<Graph*> AllGraphs(Graph& graph) {
  std::vector<Graph*> graphs = {&graph};
  for (size_t i = 0; i < graphs.size(); ++i) {
    for (const auto& node : graphs[i]->nodes) {
      if (const Nested* nested = NestedOf(node->op)) {
        for (const auto& inner : nested->graphs) graphs.push_back(inner.get());
      }
    }
  }
  return graphs;
}

bool IsPointwise(const Node& conv) {
  const auto* op = conv.As<Conv>();
  if (op == nullptr || op->groups != 1) return false;
  const Window& window = op->window;
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    if (window.size[axis] != 1 || window.stride[axis] != 1 || window.pad_before[axis] != 0 ||
        conv.shape_before_epilogue[axis + 1] != conv.inputs[0]->shape[axis + 1])
      return false;
  }
  return true;
}

Dim CountFlops(const Node& node) {
  if (node.outputs.empty()) return 0;
  const Dim results = Volume(node.output()->shape);
  if (node.As<Conv>() != nullptr)
    return 2 * results * Volume(std::span(node.inputs[1]->shape).subspan(1));
  if (node.As<MatMul>() != nullptr) return 2 * results * node.inputs[0]->shape.back();
  if (node.As<Attention>() != nullptr) {
    return 2 * node.inputs[1]->shape[2] * (Volume(node.inputs[0]->shape) + results);
  }
  return 0;
}

}  // namespace skiff::ir
