// Finds quantisation in epilogues, and decides who applies it.
#include "backends/cpu/gemm/quantized.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "backends/cpu/host.h"
#include "ir/graph.h"
#include "ir/quantization.h"
#include "reference/evaluate.h"

namespace skiff::cpu {
namespace {

using ir::Fn;

// Below kLeastDepth a float GEMM is as quick (an estimate). Above kMostDepth an int32 sum could
// overflow.
constexpr int64_t kLeastDepth = 8;
constexpr int64_t kMostDepth = 1 << 15;

// Whether the node only selects elements of its first input, so that quantising before it and after
// it give the same result.
bool OnlyMoves(const ir::Node& node) {
  const auto* pool = node.As<ir::Pool>();
  const auto* resize = node.As<ir::Resize>();
  return node.epilogue.empty() &&
         (node.As<ir::Reshape>() != nullptr || node.As<ir::Transpose>() != nullptr ||
          node.As<ir::Slice>() != nullptr ||
          (pool != nullptr && pool->kind == ir::Pool::Kind::kMax) ||
          (resize != nullptr && resize->filter == ir::Resize::Filter::kNearest));
}

// The node that computed the elements of x, or null.
const ir::Node* Origin(const ir::Value* x) {
  while (x->producer != nullptr && OnlyMoves(*x->producer)) x = x->Operand(0);
  return x->producer;
}

std::optional<QuantizedLayer> Recognize(const ir::Node& node) {
  const std::optional<ir::Int8Layer> marked = ir::Int8LayerOf(node);
  if (!marked) return {};
  QuantizedLayer layer{{1 / marked->input_scale, INT8_MIN, INT8_MAX, marked->input_scale}};
  const Tensor scales = reference::Evaluate(marked->scales);
  // Packing divides by the scales, and any will do for a filter of zeros.
  for (const float scale : std::span(scales.data<float>(), scales.size()))
    layer.filter_scales.push_back(scale == 0 ? 1 : scale);
  const int64_t depth = ir::Volume(marked->weights->shape).value() / scales.size();
  layer.is_int8 = Kernels().gemm_int8 != nullptr && depth >= kLeastDepth && depth <= kMostDepth;
  return layer;
}

}  // namespace

std::optional<kernels::QuantizationParams> TakeFakeQuantize(std::span<const ir::EpilogueOp>& ops) {
  std::span<const ir::EpilogueOp> rest = ops;
  const auto take = [&](Fn fn) -> std::optional<ir::Function> {
    if (rest.empty() || rest[0].function.fn != fn) return {};
    return std::exchange(rest, rest.subspan(1))[0].function;
  };
  const auto clamp = take(Fn::kClamp);
  const auto quantize = take(Fn::kQuantize);
  if (!quantize || !(quantize->alpha > 0) || (clamp && !(clamp->alpha <= clamp->beta))) return {};
  // Rounding keeps the order of numbers, so the clamp only narrows the range of the integers.
  const auto integer_of = [&](float x) {
    return std::clamp<float>(std::rint(x * quantize->alpha), INT8_MIN, INT8_MAX);
  };
  ops = rest;
  return {{quantize->alpha, integer_of(clamp ? clamp->alpha : -INFINITY),
           integer_of(clamp ? clamp->beta : INFINITY), quantize->beta}};
}

std::optional<kernels::QuantizationParams> TakeFinalFakeQuantize(
    std::span<const ir::EpilogueOp>& ops) {
  for (size_t first = 0; first < ops.size(); ++first) {
    std::span<const ir::EpilogueOp> rest = ops.subspan(first);
    if (const auto quantization = TakeFakeQuantize(rest); quantization && rest.empty()) {
      ops = ops.first(first);
      return quantization;
    }
  }
  return {};
}

std::optional<kernels::QuantizationParams> Int8ParamsOf(const ir::Node* node) {
  if (node == nullptr) return {};
  const ir::Epilogue all = ElementwiseOpsOf(*node);
  std::span<const ir::EpilogueOp> ops = all;
  const auto quantization = TakeFinalFakeQuantize(ops);
  const bool fits = quantization && quantization->low <= 0 && quantization->high >= 0 &&
                    std::isnormal(quantization->scale);
  return fits ? quantization : std::nullopt;
}

QuantizationPlan::QuantizationPlan(const runtime::Partition& partition, const Test& is_layer,
                                   const Test& can_defer) {
  // How many uses of each value quantise it for themselves.
  std::unordered_map<const ir::Value*, int> quantizing_uses;
  for (const ir::Node* node : std::views::reverse(partition.nodes)) {
    if (auto layer = is_layer(*node) ? Recognize(*node) : std::nullopt) {
      quantizing_uses[node->inputs[0]] += layer->is_int8;
      layers_[node] = std::move(*layer);
    }
    const auto uses =
        node->outputs.size() == 1 ? quantizing_uses.find(node->output()) : quantizing_uses.end();
    if (uses == quantizing_uses.end() || uses->second < node->output()->uses) continue;
    if (OnlyMoves(*node))
      ++quantizing_uses[node->inputs[0]];
    else if (can_defer(*node))
      deferring_.insert(node);
  }
  for (auto& [node, layer] : layers_) {
    const ir::Node* origin = Origin(node->inputs[0]);
    if (DefersQuantization(*origin)) layer.input = Int8ParamsOf(origin).value_or(layer.input);
  }
}

const QuantizedLayer* QuantizationPlan::LayerOf(const ir::Node& node) const {
  const auto found = layers_.find(&node);
  return found != layers_.end() ? &found->second : nullptr;
}

bool QuantizationPlan::SkipsNode(const ir::Node& node) const {
  if (!DefersQuantization(node) || node.As<ir::Elementwise>() == nullptr) return false;
  const ir::Epilogue all = ElementwiseOpsOf(node);
  std::span<const ir::EpilogueOp> ops = all;
  return TakeFinalFakeQuantize(ops) && ops.empty();
}

}  // namespace skiff::cpu
