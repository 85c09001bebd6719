// Folds the constant scales and shifts after a layer, batch norm among them, into its weights and
// bias.
#include <algorithm>
#include <cmath>

#include "ir/quantization.h"
#include "passes/passes.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"
#include "reference/evaluate.h"

namespace skiff::passes {
namespace {

// A factor of infinity would turn each zero weight into NaN.
bool IsFinite(const Value* constant) {
  const Tensor tensor = reference::Evaluate(constant);
  return std::all_of(tensor.data<float>(), tensor.data<float>() + tensor.size(),
                     [](float x) { return std::isfinite(x); });
}

// Whether the layer counts or sums with whole numbers. Its sums of small integers are exact, which
// they would not be with the factor in the weights. Looking costs a second read of the weights, so
// a large layer with a factor for each channel is taken to be a trained one before its batch norm.
bool SumsExactly(const Layer& layer, const Value* factor) {
  constexpr int64_t kSmallLayer = 4096;
  if (ir::Volume(factor->shape) != 1 && ir::Volume(layer.weights()->shape).value() > kSmallLayer)
    return false;
  // The factor after a quantised layer is the scale of its weights.
  if (ir::Int8ScaleOf(layer.input())) return false;
  const Tensor weights = reference::Evaluate(layer.weights());
  return std::all_of(weights.data<float>(), weights.data<float>() + weights.size(),
                     [](float x) { return x == std::rint(x); });
}

// (x * w + bias) * factor = x * (w * factor) + bias * factor
Value* Scale(Builder& b, const Layer& layer, Value* factor) {
  if (!IsFinite(factor) || SumsExactly(layer, factor)) return nullptr;
  ir::Shape along_filters(layer.weights()->rank(), 1);
  along_filters[layer.conv() != nullptr ? 0 : 1] = ir::Volume(factor->shape);
  Value* weights = b.Binary(Fn::kMul, layer.weights(), b.Reshape(factor, along_filters));
  Value* scaled = b.Add(layer.node->op, {layer.input(), weights});
  return AddBias(b, scaled,
                 layer.bias == nullptr ? nullptr : b.Binary(Fn::kMul, layer.bias, factor));
}

Value* Fold(Builder& b, const Node& node) {
  for (Fn fn : {Fn::kMul, Fn::kDiv, Fn::kAdd, Fn::kSub}) {
    const auto applied = FromConstantOperand(node.output(), fn);
    if (!applied || applied->x->uses > 1 || !IsPerChannel(applied->constant, applied->x)) continue;
    const auto layer = FromLayer(applied->x);
    if (!layer) return nullptr;
    if (fn == Fn::kMul) return Scale(b, *layer, applied->constant);
    if (fn == Fn::kDiv) return Scale(b, *layer, b.Binary(Fn::kDiv, b.Scalar(1), applied->constant));
    if (fn == Fn::kAdd && layer->bias == nullptr) return nullptr;
    return AddBias(
        b, layer->node->output(),
        b.Binary(fn, layer->bias != nullptr ? layer->bias : b.Scalar(0), applied->constant));
  }
  return nullptr;
}

}  // namespace

void FoldAffine(ir::Graph& graph) { Rewrite(graph, Fold); }

}  // namespace skiff::passes
