#include "import/subgraph.h"

#include <utility>

#include "import/folding_cost.h"
#include "reference/evaluate.h"

namespace skiff::import {
namespace {

// A large constant is built again in the inner graph, so that it stays lazy, and back ends see that
// it is the same as outside. Another is computed if that is quick, and is otherwise an input.
constexpr double kLargeConstant = 1024;
constexpr size_t kMostNodesRebuilt = 64;
constexpr double kMostStepsComputed = 1 << 26;

bool IsWorthRebuilding(const ir::Value* constant) {
  return Cells(*constant) > kLargeConstant && !constant->evaluated.defined() &&
         constant->producer->outputs.size() == 1 &&
         CostToEvaluate(constant).nodes <= kMostNodesRebuilt;
}

}  // namespace

Subgraph::Subgraph(ir::Builder& outer) {
  graph_->symbols = outer.graph().symbols;
  builder_.set_origin(outer.origin());
}

Expr Subgraph::AddInput(DType dtype, Shape shape) {
  return {builder_, graph_->AddInput({dtype, std::move(shape)})};
}

Expr Subgraph::Capture(const Expr& outer) {
  if (!outer.defined()) return {};
  const ir::Value* value = outer.value();
  Expr& inner = inner_values_[value];
  if (inner.defined()) return inner;
  if (value->From<ir::Constant>() != nullptr || value->From<ir::Extents>() != nullptr) {
    inner = {builder_, builder_.Add(value->producer->op, {})};
  } else if (value->is_constant && IsWorthRebuilding(value)) {
    std::vector<ir::Value*> inputs = value->producer->inputs;
    for (ir::Value*& input : inputs) input = Capture(outer.Sibling(input)).value();
    inner = {builder_, builder_.Add(value->producer->op, std::move(inputs))};
  } else if (value->is_constant && CostToEvaluate(value).steps <= kMostStepsComputed) {
    inner = {builder_, builder_.Constant(reference::Evaluate(value))};
  } else {
    inner = AddInput(outer.dtype(), outer.shape());
    captured_.push_back(outer);
  }
  return inner;
}

Expr Subgraph::SourceOf(const Expr& inner) const {
  for (const Expr& outer : captured_) {
    if (inner_values_.at(outer.value()).value() == inner.value()) return outer;
  }
  return {};
}

std::shared_ptr<ir::Graph> Subgraph::Finish(const std::vector<Expr>& outputs) {
  for (const Expr& output : outputs) graph_->AddOutput(output.value());
  graph_->RemoveUnusedNodes();
  return graph_;
}

std::vector<Expr> Recur(const std::vector<Expr>& states, const std::vector<Expr>& sequences,
                        bool reverse, const RecurrenceCell& cell) {
  Subgraph body(states[0].builder());
  std::vector<Expr> inner_states;
  std::vector<Expr> items;
  inner_states.reserve(states.size());
  items.reserve(sequences.size());
  for (const Expr& state : states)
    inner_states.push_back(body.AddInput(state.dtype(), state.shape()));
  for (const Expr& sequence : sequences)
    items.push_back(body.AddInput(sequence.dtype(), sequence.Extents(1, sequence.rank())));
  const ir::Recur recur{{{body.Finish(cell(body, inner_states, items))}},
                        static_cast<int>(states.size()),
                        static_cast<int>(sequences.size()),
                        reverse};
  std::vector<Expr> operands(states.begin() + 1, states.end());
  operands.insert(operands.end(), sequences.begin(), sequences.end());
  operands.insert(operands.end(), body.captured().begin(), body.captured().end());
  return states[0].ApplyAll(recur, operands);
}

}  // namespace skiff::import
