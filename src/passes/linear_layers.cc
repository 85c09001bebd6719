// Reorders and merges linear operators. Each rule applies only where it leaves less work.
#include <algorithm>

#include "passes/passes.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"

namespace skiff::passes {
namespace {

// Rewrites conv(pad(x)) as conv(x) with more padding.
Value* AbsorbPad(Builder& b, const Node& node) {
  const auto* pad = node.inputs[0]->From<ir::Pad>();
  if (pad == nullptr || pad->mode != ir::Pad::Mode::kConstant || pad->value != 0) return nullptr;
  for (const ir::Shape* side : {&pad->before, &pad->after}) {
    if (side->front() != 0 || side->back() != 0) return nullptr;
  }
  ir::Conv conv = *node.As<ir::Conv>();
  for (size_t i = 0; i < conv.window.size.size(); ++i)
    conv.window.pad_before[i] = conv.window.pad_before[i] + pad->before[i + 1];
  return b.Add(conv, {node.inputs[0]->Operand(0), node.inputs[1]});
}

// Rewrites mean(pointwise(x)) as pointwise(mean(x)), if x has fewer channels than the result.
Value* AverageFirst(Builder& b, const Node& node) {
  const ir::Reduce& reduce = *node.As<ir::Reduce>();
  const auto layer = FromLayer(node.inputs[0], false);
  if (reduce.kind != ir::Reduce::Kind::kMean || !layer || !IsPointwise(*layer->node) ||
      reduce.axes.back() == node.output()->rank() - 1 ||
      layer->weights()->shape[1].value() >= layer->weights()->shape[0].value()) {
    return nullptr;
  }
  return AddBias(b, PointwiseConv(b, b.Add(reduce, {layer->input()}), layer->weights()),
                 layer->bias);
}

// Whether one layer from `depth` to `filters` is less work than two that pass through `middle`.
bool PaysToMerge(int64_t depth, int64_t middle, int64_t filters) {
  // The two weights are multiplied at load, by the slow reference kernel.
  constexpr int64_t kMostMultiplies = int64_t{1} << 25;
  return filters * depth <= middle * (depth + filters) &&
         filters * middle * depth <= kMostMultiplies;
}

// Rewrites (x a) b as x (a b).
Value* MergeMatMuls(Builder& b, const Node& node) {
  const auto first = FromLayer(node.inputs[0]);
  Value* second = node.inputs[1];
  if (!first || first->conv() != nullptr || node.inputs[0]->uses > 1 || !FromLayer(node.output()))
    return nullptr;
  const ir::Dim& middle = second->shape[0];
  if (!PaysToMerge(first->weights()->shape[0].value(), middle.value(), second->shape[1].value()))
    return nullptr;
  Value* bias = first->bias;
  if (bias != nullptr)
    bias = b.MatMul(b.Expand(b.Reshape(bias, {ir::Volume(bias->shape)}), {middle}), second);
  return AddBias(b, b.MatMul(first->input(), b.MatMul(first->weights(), second)), bias);
}

// Rewrites pointwise(conv(x)) as one convolution.
Value* MergeSeries(Builder& b, const Node& node) {
  const auto first = FromLayer(node.inputs[0]);
  Value* second = node.inputs[1];
  if (!first || first->conv() == nullptr || first->conv()->groups != 1 ||
      node.inputs[0]->uses > 1 || !IsPointwise(node) || !second->is_constant) {
    return nullptr;
  }
  ir::Shape shape = first->weights()->shape;
  const int64_t middle = shape[0].value();
  const int64_t depth = ir::Volume(shape).value() / std::max<int64_t>(middle, 1);
  const int64_t filters = second->shape[0].value();
  if (!PaysToMerge(depth, middle, filters)) return nullptr;
  shape[0] = filters;
  Value* mixing = b.Reshape(second, {filters, middle});
  Value* weights = b.Reshape(b.MatMul(mixing, b.Reshape(first->weights(), {middle, depth})), shape);
  Value* bias =
      first->bias == nullptr
          ? nullptr
          : b.MatMul(mixing,
                     b.Expand(b.Reshape(first->bias, {ir::Volume(first->bias->shape)}), {middle}));
  return AddBias(b, b.Add(*first->conv(), {first->input(), weights}), bias);
}

// Rewrites conv(x) + conv(x) as one convolution, if one window lies within the other.
Value* MergeParallel(Builder& b, Value* wide_result, Value* narrow_result) {
  const auto wide = FromLayer(wide_result);
  const auto narrow = FromLayer(narrow_result);
  if (!wide || !narrow || wide->conv() == nullptr || narrow->conv() == nullptr ||
      wide_result->uses > 1 || narrow_result->uses > 1 || wide->input() != narrow->input() ||
      wide_result->shape != narrow_result->shape) {
    return nullptr;
  }
  const ir::Window& outer = wide->conv()->window;
  const ir::Window& inner = narrow->conv()->window;
  const Ints undilated(outer.size.size(), 1);
  if (wide->conv()->groups != narrow->conv()->groups || outer.stride != inner.stride ||
      outer.dilation != undilated || inner.dilation != undilated) {
    return nullptr;
  }
  ir::Pad margin{{0, 0}, {0, 0}};
  for (size_t i = 0; i < outer.size.size(); ++i) {
    const ir::Dim before = outer.pad_before[i] - inner.pad_before[i];
    const ir::Dim after = outer.size[i] - inner.size[i] - before;
    if (!before.is_constant() || before.value() < 0 || after.value() < 0) return nullptr;
    margin.before.push_back(before);
    margin.after.push_back(after);
  }
  Value* weights = b.Binary(Fn::kAdd, wide->weights(), b.Add(margin, {narrow->weights()}));
  Value* bias = wide->bias == nullptr ? narrow->bias : AddBias(b, wide->bias, narrow->bias);
  return AddBias(b, b.Add(*wide->conv(), {wide->input(), weights}), bias);
}

Value* Merge(Builder& b, const Node& node) {
  if (node.output()->dtype != DType::kFloat32) return nullptr;
  if (node.As<ir::Reduce>() != nullptr) return AverageFirst(b, node);
  if (node.As<ir::MatMul>() != nullptr) return MergeMatMuls(b, node);
  if (node.As<ir::Conv>() != nullptr) {
    Value* unpadded = AbsorbPad(b, node);
    return unpadded != nullptr ? unpadded : MergeSeries(b, node);
  }
  if (FromFunction(node.output(), Fn::kAdd) == nullptr) return nullptr;
  Value* merged = MergeParallel(b, node.inputs[0], node.inputs[1]);
  return merged != nullptr ? merged : MergeParallel(b, node.inputs[1], node.inputs[0]);
}

}  // namespace

void MergeLinearLayers(ir::Graph& graph) {
  // A merge can leave two biases in a row, and folding them can open another merge.
  while (Rewrite(graph, Merge)) FoldAffine(graph);
}

}  // namespace skiff::passes
