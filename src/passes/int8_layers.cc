// Marks the layers that any device may run in int8: those with a quantised input, whose weights are
// integers times a scale for each filter.
//
// Constants are lazy, so the weights are still a formula: the file's integers, times its scales,
// times what other passes have folded in, perhaps rearranged. This takes that formula apart.
#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "ir/quantization.h"
#include "passes/passes.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"

namespace skiff::passes {
namespace {

// The weights are integers * scales. The scales have the same rank, and broadcast.
struct Factors {
  Value* integers;
  Value* scales;
};

// Older files store the integers as floats.
std::optional<Factors> AsIntegers(Builder& b, Value* weights) {
  Value* one = b.WithRank(b.Scalar(1), weights->rank());
  if (weights->From<ir::Cast>() != nullptr && weights->Operand(0)->dtype == DType::kInt8)
    return Factors{weights->Operand(0), one};
  if (!AllElements(weights, [](float x) { return x >= -128 && x <= 127 && x == std::rint(x); }))
    return {};
  return Factors{b.Cast(weights, DType::kInt8), one};
}

// Does to the scales of `part` what `node` does to the weights.
Value* MoveScales(Builder& b, const Node& node, const Factors& part) {
  if (node.As<ir::Transpose>() != nullptr) return b.Add(node.op, {part.scales});
  if (ir::Volume(part.scales->shape) == 1)
    return b.Reshape(part.scales, ir::Shape(node.output()->rank(), 1));
  ir::Op op = node.op;
  if (const auto* slice = node.As<ir::Slice>(); slice != nullptr)
    return part.scales->shape[slice->axis] == 1 ? part.scales : b.Add(op, {part.scales});
  // The new weights are zeros, which any scale suits, so they take their neighbours'.
  if (auto* pad = std::get_if<ir::Pad>(&op);
      pad != nullptr && pad->mode == ir::Pad::Mode::kConstant)
    pad->mode = ir::Pad::Mode::kReplicate;
  return b.Add(op, {b.Expand(part.scales, part.integers->shape)});
}

Factors Join(Builder& b, int axis, const std::vector<Factors>& parts) {
  ir::Shape shape(parts[0].scales->rank(), 1);
  for (const Factors& part : parts) {
    for (size_t i = 0; i < shape.size(); ++i) {
      if (part.scales->shape[i] != 1) shape[i] = part.scales->shape[i];
    }
  }
  std::vector<Value*> integers;
  std::vector<Value*> scales;
  for (const Factors& part : parts) {
    shape[axis] = part.integers->shape[axis];
    integers.push_back(part.integers);
    scales.push_back(b.Expand(part.scales, shape));
  }
  return {b.Concat(integers, axis), b.Concat(scales, axis)};
}

// `budget` counts down the nodes that may still be visited, since a file can chain any number.
std::optional<Factors> Factorize(Builder& b, Value* weights, int& budget) {
  if (--budget < 0 || ir::Volume(weights->shape) == 0) return {};
  const Node& node = *weights->producer;
  for (const Fn fn : {Fn::kMul, Fn::kDiv}) {
    if (FromFunction(weights, fn) == nullptr) continue;
    const int side = fn == Fn::kMul && node.inputs[0]->shape != weights->shape;
    if (node.inputs[side]->shape != weights->shape) return {};
    auto factors = Factorize(b, node.inputs[side], budget);
    if (factors) factors->scales = b.Binary(fn, factors->scales, node.inputs[1 - side]);
    return factors;
  }
  if (!OnlyMovesElements(node) || node.As<ir::Pool>() != nullptr) return AsIntegers(b, weights);
  std::vector<Factors> parts;
  for (Value* input : node.inputs) {
    const auto part = Factorize(b, input, budget);
    if (!part) return {};
    parts.push_back(*part);
  }
  if (const auto* concat = node.As<ir::Concat>()) return Join(b, concat->axis, parts);
  return Factors{b.Add(node.op, {parts[0].integers}), MoveScales(b, node, parts[0])};
}

// Returns one scale for each index of the axis, or null if they vary along another axis too.
Value* ScalesAlong(Builder& b, int axis, const Factors& factors) {
  Value* first = factors.scales;
  for (int other = 0; other < first->rank(); ++other) {
    if (other != axis) first = b.Slice(first, other, 0, 1);
  }
  // The difference is NaN, and so not zero, where a scale is not finite.
  if (!AllElements(b.Binary(Fn::kSub, factors.scales, first), [](float x) { return x == 0; }))
    return nullptr;
  return b.Expand(b.Reshape(first, {first->shape[axis]}), {factors.integers->shape[axis]});
}

Value* Mark(Builder& b, const Node& node) {
  constexpr int kMostNodes = 256;
  const auto layer = FromLayer(node.output());
  if (!layer || layer->node != &node) return nullptr;
  const std::optional<float> input_scale = ir::Int8ScaleOf(layer->input());
  if (!input_scale) return nullptr;
  int budget = kMostNodes;
  const auto factors = Factorize(b, layer->weights(), budget);
  const int axis = layer->conv() != nullptr ? 0 : 1;
  Value* scales = factors ? ScalesAlong(b, axis, *factors) : nullptr;
  if (scales == nullptr) return nullptr;
  ir::Op op = node.op;
  if (auto* conv = std::get_if<ir::Conv>(&op))
    conv->input_scale = *input_scale;
  else
    op = ir::MatMul{*input_scale};
  return b.Add(op, {layer->input(), b.Add(ir::Dequantize{axis}, {factors->integers, scales})});
}

}  // namespace

void MarkInt8Layers(ir::Graph& graph) {
  if (HasQuantization(graph)) Rewrite(graph, Mark);
}

}  // namespace skiff::passes
