// Cancels transposes. Import wraps each image operator in transposes to channels-last and back.
// Moving every transpose down the graph, past the nodes that work in any layout, lets it meet its
// inverse.
#include <algorithm>

#include "ir/axis_groups.h"
#include "passes/passes.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"

namespace skiff::passes {
namespace {

using ir::Axes;

// Returns the permutation of the largest transposed operand, or null if another operand is larger.
const Axes* LeadingOrder(const Node& node) {
  const Value* leader = nullptr;
  const auto spread = [](const Value* x) { return ir::NonUnitAxes(x->shape).size(); };
  for (const Value* x : node.inputs) {
    if (!x->is_constant && x->From<ir::Transpose>() != nullptr &&
        (leader == nullptr || spread(x) > spread(leader)))
      leader = x;
  }
  if (leader == nullptr) return nullptr;
  const bool is_outweighed = std::ranges::any_of(
      node.inputs, [&](const Value* x) { return !x->is_constant && spread(x) > spread(leader); });
  return is_outweighed ? nullptr : &leader->From<ir::Transpose>()->order;
}

ir::Pad UntransposedPad(ir::Pad pad, const Axes& order) {
  pad.before = ir::Permute(pad.before, ir::InversePermutation(order));
  pad.after = ir::Permute(pad.after, ir::InversePermutation(order));
  return pad;
}

// Returns the primitive that does to x what `op` does to Transpose(x, order).
std::optional<ir::Op> Untransposed(ir::Op op, const Axes& order) {
  if (auto* concat = std::get_if<ir::Concat>(&op)) {
    concat->axis = order[concat->axis];
  } else if (auto* slice = std::get_if<ir::Slice>(&op)) {
    slice->axis = order[slice->axis];
  } else if (auto* reduce = std::get_if<ir::Reduce>(&op)) {
    reduce->axes = ir::Permute(order, reduce->axes);
    std::ranges::sort(reduce->axes);
  } else if (auto* pad = std::get_if<ir::Pad>(&op)) {
    *pad = UntransposedPad(*pad, order);
  } else if (!std::holds_alternative<ir::Elementwise>(op) &&
             !std::holds_alternative<ir::Cast>(op)) {
    return {};
  }
  return op;
}

// Rewrites Reshape(Transpose(x)) as Transpose(Reshape(x)), if the axes that it merges lie together
// in x.
Value* SinkThroughReshape(Builder& b, Value* transposed, const ir::Shape& shape) {
  Value* x = transposed->Operand(0);
  const Axes& order = transposed->From<ir::Transpose>()->order;
  const Axes axes_of_x = ir::NonUnitAxes(x->shape);
  std::vector<ir::AxisGroup> groups = ir::GroupAxes(transposed->shape, shape);
  if (groups.empty()) return b.Reshape(x, shape);
  int next = 0;
  for (ir::AxisGroup& group : groups) {
    if (group.from.empty() || group.to.empty()) return nullptr;
    group.from = ir::Permute(order, group.from);
    if (std::ranges::search(axes_of_x, group.from).empty()) return nullptr;
    // Axes of extent 1 travel with the group after them.
    const int end = &group == &groups.back() ? static_cast<int>(shape.size()) : group.to.back() + 1;
    for (group.to.clear(); next < end; ++next) group.to.push_back(next);
  }
  std::ranges::sort(groups, {}, [](const ir::AxisGroup& group) { return group.from[0]; });
  Axes position;
  for (const ir::AxisGroup& group : groups)
    position.insert(position.end(), group.to.begin(), group.to.end());
  return b.Transpose(b.Reshape(x, ir::Permute(shape, position)), ir::InversePermutation(position));
}

// Moves the padding of an NCHW image to channels-last. A convolution usually follows, and the
// kernels pad channels-last images.
Value* PadChannelsLast(Builder& b, const Node& node) {
  const auto* pad = node.As<ir::Pad>();
  const auto pads = [&](int axis) { return pad->before[axis] != 0 || pad->after[axis] != 0; };
  if (pad == nullptr || node.output()->rank() != 4 || pads(0) || pads(1) || !pads(2) || !pads(3))
    return nullptr;
  const Axes to_planes = {0, 3, 1, 2};
  return b.Transpose(b.Add(UntransposedPad(*pad, to_planes), {b.ChannelsLast(node.inputs[0])}),
                     to_planes);
}

Value* Sink(Builder& b, const Node& node) {
  // Kernels want the axis of a softmax last.
  if (const auto* softmax = node.As<ir::Softmax>();
      softmax != nullptr && softmax->axis != node.output()->rank() - 1) {
    Value* rows = b.MoveAxis(node.inputs[0], softmax->axis, -1);
    return b.MoveAxis(b.Add(ir::Softmax{rows->rank() - 1}, {rows}), -1, softmax->axis);
  }
  const Axes* order = LeadingOrder(node);
  if (order == nullptr) return PadChannelsLast(b, node);
  if (const auto* transpose = node.As<ir::Transpose>())
    return b.Transpose(node.inputs[0], transpose->order);
  if (node.As<ir::Reshape>() != nullptr)
    return SinkThroughReshape(b, node.inputs[0], node.output()->shape);
  auto op = Untransposed(node.op, *order);
  if (!op) return nullptr;
  std::vector<Value*> inputs = node.inputs;
  for (Value*& x : inputs) x = b.Transpose(x, ir::InversePermutation(*order));
  return b.Transpose(b.Add(std::move(*op), inputs), *order);
}

// A transpose that moves only axes of extent 1 is a reshape, and reshapes merge.
Value* Tidy(Builder& b, const Node& node) {
  const ir::Shape& shape = node.output()->shape;
  const auto* transpose = node.As<ir::Transpose>();
  const bool moves_nothing = transpose != nullptr && std::ranges::is_sorted(ir::Permute(
                                                         transpose->order, ir::NonUnitAxes(shape)));
  return moves_nothing || node.As<ir::Reshape>() != nullptr ? b.Reshape(node.inputs[0], shape)
                                                            : nullptr;
}

}  // namespace

void SinkTransposes(ir::Graph& graph) {
  Rewrite(graph, Sink);
  Rewrite(graph, Tidy);
}

}  // namespace skiff::passes
