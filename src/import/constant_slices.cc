#include "import/constant_slices.h"

#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "base/limits.h"
#include "ir/axis_groups.h"
#include "ir/builder.h"

namespace skiff::import {
namespace {

using ir::Value;
using Values = std::unordered_set<const Value*>;

constexpr int kWhole = -1;
// One slice moves past at most this many nodes, which also bounds the recursion.
constexpr int kMostNodes = 128;

// Returns for each input the axis that becomes `axis` of the result, or kWhole if it is broadcast.
// Returns nothing if the slice cannot move past the node.
std::optional<ir::Axes> SourceAxes(const ir::Node& node, const ir::Slice& slice) {
  const int axis = slice.axis;
  const ir::Shape& shape = node.output()->shape;
  const auto* concat = node.As<ir::Concat>();
  if (node.As<ir::Elementwise>() != nullptr || node.As<ir::Cast>() != nullptr ||
      node.As<ir::Expand>() != nullptr || (concat != nullptr && concat->axis != axis)) {
    ir::Axes axes;
    for (const Value* input : node.inputs) {
      if (input->shape[axis] != shape[axis] && input->shape[axis] != 1) return {};
      axes.push_back(input->shape[axis] == shape[axis] ? axis : kWhole);
    }
    return axes;
  }
  if (node.As<ir::Iota>() != nullptr && slice.start == 0 && slice.step == 1) return ir::Axes{};
  if (const auto* transpose = node.As<ir::Transpose>()) return ir::Axes{transpose->order[axis]};
  if (node.As<ir::MatMul>() != nullptr && shape.size() == 2)
    return axis == 0 ? ir::Axes{0, kWhole} : ir::Axes{kWhole, 1};
  if (node.As<ir::Reshape>() != nullptr) {
    for (const ir::AxisGroup& group : ir::GroupAxes(node.inputs[0]->shape, shape)) {
      if (group.to == ir::Axes{axis} && group.from.size() == 1) return group.from;
    }
  }
  return {};
}

// Builds one slice of a large value from slices of what it is computed from.
class Narrowing {
 public:
  Narrowing(ir::Builder& builder, Values& large) : builder_(builder), large_(large) {}

  // Returns null if the slice cannot move past x's producer.
  Value* Rebuild(const Value* x, const ir::Slice& slice) {
    if (!large_.contains(x) || --nodes_left_ < 0) return nullptr;
    const ir::Node& node = *x->producer;
    const std::optional<ir::Axes> axes = SourceAxes(node, slice);
    if (!axes) return nullptr;
    std::vector<Value*> inputs = node.inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if ((*axes)[i] != kWhole)
        inputs[i] = SliceOf(inputs[i], {(*axes)[i], slice.start, slice.count, slice.step});
    }
    ir::Op op = node.op;
    if (auto* reshape = std::get_if<ir::Reshape>(&op)) reshape->shape[slice.axis] = slice.count;
    if (auto* expand = std::get_if<ir::Expand>(&op)) expand->shape[slice.axis] = slice.count;
    if (auto* iota = std::get_if<ir::Iota>(&op)) iota->count = slice.count;
    Value* part = builder_.Add(std::move(op), std::move(inputs));
    large_.insert(part);  // A slice along another axis may follow.
    return part;
  }

 private:
  Value* SliceOf(Value* x, const ir::Slice& slice) {
    Value*& part = parts_[{x, slice.axis}];
    if (part == nullptr) part = Rebuild(x, slice);
    if (part == nullptr) part = builder_.Slice(x, slice.axis, slice.start, slice.count, slice.step);
    return part;
  }

  ir::Builder& builder_;
  Values& large_;
  std::map<std::pair<const Value*, int>, Value*> parts_;
  int nodes_left_ = kMostNodes;
};

}  // namespace

void NarrowSlicedConstants(ir::Graph& graph, const std::function<bool(const Value&)>& is_large) {
  ir::Builder builder(graph);
  Values large;
  std::unordered_map<const Value*, Value*> replacements;
  const auto replace = [&](std::vector<Value*>& values) {
    for (Value*& value : values) {
      if (const auto found = replacements.find(value); found != replacements.end())
        value = found->second;
    }
  };
  for (auto& owned : std::exchange(graph.nodes, {})) {
    ir::Node& node = *graph.nodes.emplace_back(std::move(owned));
    replace(node.inputs);
    if (node.outputs.size() != 1) continue;
    Value* result = node.output();
    if (const auto* slice = node.As<ir::Slice>()) {
      CheckDeadline();
      builder.set_origin(node.origin);
      if (Value* part = Narrowing(builder, large).Rebuild(node.inputs[0], *slice)) {
        part->uses += std::exchange(result->uses, 0);
        replacements[result] = part;
      }
    }
    const auto is_generated = [&](const Value* x) { return x->is_constant || large.contains(x); };
    const auto is_large_part = [&](const Value* x) { return large.contains(x); };
    if (result->is_constant ? is_large(*result)
                            : std::ranges::all_of(node.inputs, is_generated) &&
                                  std::ranges::any_of(node.inputs, is_large_part))
      large.insert(result);
  }
  if (replacements.empty()) return;
  replace(graph.outputs);
  graph.RemoveUnusedNodes();
}

}  // namespace skiff::import
