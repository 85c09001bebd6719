// Takes work out of loops, and turns branches that do next to nothing into selections, which
// spares a GPU the wait for the host.
#include <algorithm>
#include <span>
#include <unordered_map>
#include <utility>

#include "passes/passes.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"
#include "reference/evaluate.h"

namespace skiff::passes {
namespace {

// Moves before a While the MatMuls that are the same in each round, such as a decoder's projection
// of its encoder's states.
class Hoister {
 public:
  Hoister(ir::Graph& outer, Node& loop)
      : builder_(outer), loop_(loop), body_(*loop.As<ir::While>()->graphs[0]) {
    for (size_t i = loop.outputs.size(); i < body_.inputs.size(); ++i)
      outside_[body_.inputs[i].get()] = loop.inputs[1 + i];
  }

  void Hoist() {
    Rewrite(body_, [&](Builder&, const Node& node) -> Value* {
      const auto is_invariant = [&](const Value* x) { return IsInvariant(x); };
      if (node.As<ir::MatMul>() == nullptr || !std::ranges::all_of(node.inputs, is_invariant) ||
          !CannotFail(node)) {
        return nullptr;
      }
      Value* result = Outside(node.output());
      ++result->uses;
      ++loop_.arity;
      loop_.inputs.push_back(result);
      Value* input = body_.AddInput(*node.output());
      outside_[input] = result;
      return input;
    });
  }

 private:
  // The loop may never run, so what is hoisted must be valid for all extents.
  static bool CannotFail(const Node& node) {
    const ir::Shape& x = node.inputs[0]->shape;
    if (const auto* reshape = node.As<ir::Reshape>())
      return ir::Volume(reshape->shape) == ir::Volume(x);
    if (node.As<ir::MatMul>() == nullptr) return node.As<ir::Transpose>() != nullptr;
    const ir::Shape& y = node.inputs[1]->shape;
    return x.back() == y[y.size() - 2] && std::equal(y.begin(), y.end() - 2, x.begin());
  }

  bool IsInvariant(const Value* x) const {
    const int first_symbol = loop_.As<ir::While>()->first_symbol;
    const auto is_known = [&](const ir::Dim& dim) { return dim.NewestSymbol() < first_symbol; };
    while (!x->is_constant && !outside_.contains(x)) {
      const bool is_view = x->From<ir::Reshape>() != nullptr || x->From<ir::Transpose>() != nullptr;
      if (!is_view || !CannotFail(*x->producer) || !std::ranges::all_of(x->shape, is_known))
        return false;
      x = x->Operand(0);
    }
    return true;
  }

  Value* Outside(const Value* x) {
    if (const auto found = outside_.find(x); found != outside_.end()) return found->second;
    if (x->is_constant && x->From<ir::Constant>() == nullptr)
      return builder_.Constant(reference::Evaluate(x));
    std::vector<Value*> inputs = x->producer->inputs;
    for (Value*& input : inputs) input = Outside(input);
    builder_.set_origin(x->producer->origin);
    return builder_.Add(x->producer->op, std::move(inputs));
  }

  Builder builder_;
  Node& loop_;
  ir::Graph& body_;
  std::unordered_map<const Value*, Value*> outside_;  // The keys are the body's invariant inputs.
};

// A selection computes both sides, and constants are evaluated here.
constexpr int64_t kMostElements = 1024;
constexpr int64_t kMostNodes = 8;

// Whether the node is tiny and cannot fail, so that it may run when its branch is not taken.
bool IsHarmless(const Node& node) {
  using ir::Fn;
  const auto is_tiny = [](const Value* x) {
    return std::ranges::all_of(x->shape, &ir::Dim::is_constant) &&
           ir::Volume(x->shape).value() <= kMostElements;
  };
  const auto* op = node.As<ir::Elementwise>();
  const Fn fn = op != nullptr ? op->function.fn : Fn::kSelect;
  const bool divides = fn == Fn::kDiv || fn == Fn::kFloorDiv || fn == Fn::kMod || fn == Fn::kPow;
  return (op != nullptr || node.As<ir::Cast>() != nullptr || node.As<ir::Reshape>() != nullptr) &&
         !divides && node.epilogue.empty() && std::ranges::all_of(node.inputs, is_tiny) &&
         is_tiny(node.output());
}

bool CanSpeculate(const ir::Graph& branch, const ir::Shape& shape) {
  int64_t count = 0;
  return branch.requirements.all().empty() && branch.outputs[0]->shape == shape &&
         std::ranges::all_of(branch.nodes, [&](const auto& node) {
           return node->is_constant() || (IsHarmless(*node) && ++count <= kMostNodes);
         });
}

// Computes a branch's result outside it.
Value* Speculate(Builder& b, const ir::Graph& branch, std::span<Value* const> operands) {
  std::unordered_map<const Value*, Value*> outside;
  const auto find = [&](const Value* x) {
    return x->is_constant ? b.Constant(reference::Evaluate(x)) : outside.at(x);
  };
  for (size_t i = 0; i < branch.inputs.size(); ++i) outside[branch.inputs[i].get()] = operands[i];
  for (const auto& node : branch.nodes) {
    if (node->is_constant()) continue;
    std::vector<Value*> inputs = node->inputs;
    std::ranges::transform(inputs, inputs.begin(), find);
    outside[node->output()] = b.Add(node->op, std::move(inputs));
  }
  return find(branch.outputs[0]);
}

Value* AsSelection(Builder& b, const Node& node) {
  const auto* choice = node.As<ir::If>();
  if (choice == nullptr || choice->end_symbol > choice->first_symbol ||
      ir::Volume(node.output()->shape).Typical() > kMostElements) {
    return nullptr;
  }
  const ir::Graph& taken = *choice->graphs[0];
  const ir::Graph& other = *choice->graphs[1];
  const ir::Shape& shape = node.output()->shape;
  const auto operands = std::span(node.inputs).subspan(1);
  if (!CanSpeculate(taken, shape) || !CanSpeculate(other, shape)) return nullptr;
  Value* if_true = Speculate(b, taken, operands);
  Value* if_false = Speculate(b, other, operands.subspan(taken.inputs.size()));
  return b.Select(b.Reshape(node.inputs[0], {}), if_true, if_false);
}

}  // namespace

void SimplifyControlFlow(ir::Graph& graph) {
  const auto is_nested = [](const auto& node) { return NestedOf(node->op) != nullptr; };
  if (std::ranges::none_of(graph.nodes, is_nested)) return;
  for (auto& node : std::exchange(graph.nodes, {})) {
    if (const ir::Nested* nested = NestedOf(node->op)) {
      for (const auto& inner : nested->graphs) SimplifyControlFlow(*inner);
    }
    if (node->As<ir::While>() != nullptr) Hoister(graph, *node).Hoist();
    graph.nodes.push_back(std::move(node));
  }
  Rewrite(graph, AsSelection);
}

}  // namespace skiff::passes
