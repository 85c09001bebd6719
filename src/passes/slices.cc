// Moves slices up the graph. If only a slice of a value is ever used, and its producer treats that
// axis row by row, then the other rows need not be computed. For example, a text classifier needs
// only one token of its last layer.
#include <unordered_map>

#include "ir/axis_groups.h"
#include "passes/passes.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"

namespace skiff::passes {
namespace {

constexpr int kWhole = -1;

// Returns for each input the axis that becomes `axis` of the result, or kWhole if all of that input
// is needed. Returns nothing if a slice cannot move past the node.
std::optional<ir::Axes> SourceAxes(const Node& node, int axis) {
  const Value* result = node.output();
  const bool is_row = axis < result->rank() - 1;
  const auto broadcast_axis = [&](const Value* operand, int at) -> std::optional<int> {
    if (operand->shape[at] == result->shape[axis]) return at;
    return operand->shape[at] == 1 ? std::optional(kWhole) : std::nullopt;
  };
  if (node.As<ir::Elementwise>() != nullptr) {
    ir::Axes axes;
    for (const Value* operand : node.inputs) {
      const auto source = broadcast_axis(operand, axis);
      if (!source) return {};
      axes.push_back(*source);
    }
    return axes;
  }
  if (node.As<ir::LayerNorm>() != nullptr && is_row) return ir::Axes{axis};
  if (node.As<ir::MatMul>() != nullptr && is_row && node.inputs[1]->rank() == 2)
    return ir::Axes{axis, kWhole};
  if (const auto* transpose = node.As<ir::Transpose>()) return ir::Axes{transpose->order[axis]};
  if (node.As<ir::Attention>() != nullptr && axis == 1) {
    if (node.arity == 3) return ir::Axes{2, kWhole, kWhole};
    if (const auto bias = broadcast_axis(node.inputs[3], 2))
      return ir::Axes{2, kWhole, kWhole, *bias};
  }
  if (node.As<ir::Reshape>() != nullptr) {
    for (const ir::AxisGroup& group : ir::GroupAxes(node.inputs[0]->shape, result->shape)) {
      if (group.to == ir::Axes{axis} && group.from.size() == 1) return group.from;
    }
  }
  return {};
}

class Hoister {
 public:
  explicit Hoister(const ir::Graph& graph) {
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) Examine(**node);
  }

  // Builds a sliced copy of the node. The original stays until the final slice is replaced, which
  // leaves it unused.
  Value* Narrow(Builder& b, const Node& node) {
    if (const auto* slice = node.As<ir::Slice>();
        slice != nullptr && narrowed_.contains(node.inputs[0])) {
      return narrowed_.at(node.inputs[0]);
    }
    const auto sources = sources_.find(&node);
    if (sources == sources_.end()) return nullptr;
    const ir::Slice& slice = demands_.at(node.output()).slice;
    std::vector<Value*> inputs = node.inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const int axis = sources->second[i];
      if (axis == kWhole) continue;
      inputs[i] = narrowed_.contains(inputs[i])
                      ? narrowed_.at(inputs[i])
                      : b.Slice(inputs[i], axis, slice.start, slice.count, slice.step);
    }
    ir::Op op = node.op;
    if (auto* reshape = std::get_if<ir::Reshape>(&op)) reshape->shape[slice.axis] = slice.count;
    narrowed_[node.output()] = b.Add(std::move(op), std::move(inputs));
    return nullptr;
  }

 private:
  struct Demand {
    ir::Slice slice;
    int votes = 0;  // This counts the uses that need only this slice.
  };

  void Vote(const Value* value, const ir::Slice& slice) {
    Demand& demand = demands_.try_emplace(value, Demand{slice}).first->second;
    const ir::Slice& first = demand.slice;
    demand.votes += first.axis == slice.axis && first.start == slice.start &&
                    first.count == slice.count && first.step == slice.step;
  }

  void Examine(const Node& node) {
    if (node.outputs.size() != 1 || node.is_constant()) return;
    // A symbolic slice might not be known yet where it would move to.
    if (const auto* slice = node.As<ir::Slice>()) {
      if (slice->start.is_constant() && slice->count.is_constant()) Vote(node.inputs[0], *slice);
      return;
    }
    const auto demand = demands_.find(node.output());
    if (demand == demands_.end() || demand->second.votes != node.output()->uses) return;
    ir::Slice slice = demand->second.slice;
    const auto axes = SourceAxes(node, slice.axis);
    if (!axes) return;
    sources_[&node] = *axes;
    for (size_t i = 0; i < axes->size(); ++i) {
      slice.axis = (*axes)[i];
      if (slice.axis != kWhole) Vote(node.inputs[i], slice);
    }
  }

  std::unordered_map<const Value*, Demand> demands_;
  std::unordered_map<const Node*, ir::Axes> sources_;
  std::unordered_map<const Value*, Value*> narrowed_;
};

}  // namespace

void HoistSlices(ir::Graph& graph) {
  Hoister hoister(graph);
  Rewrite(graph, [&](Builder& b, const Node& node) { return hoister.Narrow(b, node); });
}

}  // namespace skiff::passes
