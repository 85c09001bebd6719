// Moves each Reshape and DepthToSpace down the graph. One that stands between a layer and its bias
// or activation would keep them from fusing.
#include <algorithm>

#include "passes/passes.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"

namespace skiff::passes {
namespace {

// `moved` is the result of a Reshape or DepthToSpace. This rearranges `operand`, which is combined
// with `moved`, so that it can be combined with the input of `moved` instead.
Value* BeforeMove(Builder& b, Value* operand, const Value* moved) {
  Value* x = moved->Operand(0);
  const ir::Dim size = ir::Volume(operand->shape);
  if (operand == moved) return x;
  if (size == 1) return b.Reshape(operand, {});
  if (const auto* shuffle = moved->From<ir::DepthToSpace>()) {
    return b.Reshape(b.Expand(b.Reshape(operand, {size}), {Volume(shuffle->block), size}),
                     {x->shape.back()});
  }
  return b.Reshape(operand, operand->shape == moved->shape ? x->shape : ir::Shape{size});
}

bool CanPrecede(const Node& node, const Value* moved) {
  const bool is_reshape = moved->From<ir::Reshape>() != nullptr;
  if (moved->is_constant || moved->uses > 1 || moved->shape != node.output()->shape ||
      (!is_reshape && moved->From<ir::DepthToSpace>() == nullptr)) {
    return false;
  }
  const Value* x = moved->Operand(0);
  if (x->uses > 1 || x->producer == nullptr || x->rank() == 0) return false;
  return std::ranges::all_of(node.inputs, [&](const Value* operand) {
    if (operand == moved || ir::Volume(operand->shape) == 1) return true;
    if (!is_reshape) return IsPerChannel(operand, moved);
    return operand->shape == moved->shape ||
           (IsPerChannel(operand, moved) && IsPerChannel(operand, x));
  });
}

Value* SinkPastElementwise(Builder& b, const Node& node) {
  const auto moved =
      std::ranges::find_if(node.inputs, [&](const Value* x) { return CanPrecede(node, x); });
  if (moved == node.inputs.end()) return nullptr;
  std::vector<Value*> operands = node.inputs;
  for (Value*& operand : operands) operand = BeforeMove(b, operand, *moved);
  return b.Add((*moved)->producer->op, {b.Apply(node.As<ir::Elementwise>()->function, operands)});
}

// A pointwise convolution that narrows its input leaves less to shuffle if it goes first.
Value* SinkPastPointwise(Builder& b, const Node& conv) {
  const Value* moved = conv.inputs[0];
  const auto* shuffle = moved->From<ir::DepthToSpace>();
  const ir::Dim& channels = moved->shape.back();
  const ir::Dim& filters = conv.output()->shape.back();
  if (shuffle == nullptr || moved->uses > 1 || !(channels - filters - 1).IsNonNegative())
    return nullptr;
  Value* x = moved->Operand(0);
  const int64_t phases = Volume(shuffle->block);
  ir::Shape cells = x->shape;
  cells.back() = channels;
  cells.end()[-2] = cells.end()[-2] * phases;
  ir::Shape result = x->shape;
  result.back() = filters * phases;
  return b.Add(*shuffle,
               {b.Reshape(PointwiseConv(b, b.Reshape(x, cells), conv.inputs[1]), result)});
}

// Returns null if nothing would change, so that the sweeps can end.
Value* MergeReshapes(Builder& b, const Node& reshape) {
  Value* x = reshape.inputs[0];
  const ir::Shape& shape = reshape.output()->shape;
  return x->From<ir::Reshape>() != nullptr || x->shape == shape ? b.Reshape(x, shape) : nullptr;
}

Value* Sink(Builder& b, const Node& node) {
  if (node.As<ir::Elementwise>() != nullptr) return SinkPastElementwise(b, node);
  if (node.As<ir::Reshape>() != nullptr) return MergeReshapes(b, node);
  return IsPointwise(node) ? SinkPastPointwise(b, node) : nullptr;
}

}  // namespace

// A reshape that one sweep adds can have more work after it, which only the next sweep sees.
void SinkReshapes(ir::Graph& graph) {
  constexpr int kMostSweeps = 4;
  for (int sweep = 0; sweep < kMostSweeps && Rewrite(graph, Sink);) ++sweep;
}

}  // namespace skiff::passes
