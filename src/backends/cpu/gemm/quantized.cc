// Matches fake quantisation in epilogues, and recovers the scales of quantised weights.
#include "backends/cpu/gemm/quantized.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "backends/cpu/host.h"
#include "ir/graph.h"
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

// Returns the scale, if the `count` weights that lie `stride` apart are int8 multiples of one.
std::optional<float> ScaleOf(const float* weights, int64_t count, int64_t stride) {
  float extreme = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (std::abs(weights[i * stride]) > std::abs(extreme)) extreme = weights[i * stride];
  }
  if (extreme == 0) extreme = -128;  // Any scale will do, unless there is a NaN among the zeros.
  // Folding a batch norm may have turned the signs around, so the extreme is taken to be negative,
  // the side on which 128 fits. A wrong guess fails within a few weights.
  for (int multiple = 128; multiple > 0; --multiple) {
    const float scale = -extreme / multiple;
    int64_t i = 0;
    for (; i < count; ++i) {
      const float exact = weights[i * stride] / scale;
      if (!(std::abs(exact - std::rint(exact)) < 1e-3F && exact > -128.5F && exact < 127.5F)) break;
    }
    if (i == count) return scale;
  }
  return {};
}

std::optional<QuantizedLayer> Recognize(const ir::Node& node) {
  const auto quantization = Int8ParamsOf(Origin(node.inputs[0]));
  if (!quantization) return {};
  QuantizedLayer layer{
      {1 / quantization->scale, quantization->low, quantization->high, quantization->scale}};
  // Packing evaluates the weights again. Keeping them until then would hold the whole model in
  // floats.
  const Tensor weights = reference::Evaluate(node.inputs[1]);
  const int64_t filters = node.shape_before_epilogue.back().value();
  const int64_t depth = weights.size() / filters;
  for (int64_t filter = 0; filter < filters; ++filter) {
    const std::optional<float> scale =
        node.As<ir::Conv>() != nullptr ? ScaleOf(weights.data<float>() + filter * depth, depth, 1)
                                       : ScaleOf(weights.data<float>() + filter, depth, filters);
    if (!scale) return {};
    layer.filter_scales.push_back(*scale);
  }
  layer.is_int8 = Kernels().gemm_int8 != nullptr && depth >= kLeastDepth && depth <= kMostDepth;
  return layer;
}

}  // namespace

std::optional<kernels::QuantizationParams> TakeFakeQuantize(const ir::Node& node,
                                                            std::span<const ir::EpilogueOp>& ops) {
  std::span<const ir::EpilogueOp> rest = ops;
  const auto take = [&](Fn fn) -> std::optional<ir::Function> {
    if (rest.empty() || rest[0].function.fn != fn) return {};
    return std::exchange(rest, rest.subspan(1))[0].function;
  };
  const auto take_factor = [&] {
    if (rest.empty() || rest[0].function.fn != Fn::kMul) return 1.0F;
    const ir::Value* factor = node.inputs[rest[0].operand];
    if (!factor->is_constant || ir::Volume(factor->shape) != 1) return 1.0F;
    take(Fn::kMul);
    return *reference::Evaluate(factor).data<float>();
  };
  const auto activation = take(Fn::kClamp);
  const float inverse_scale = take_factor();
  const auto clamp = take(Fn::kRoundEven) ? take(Fn::kClamp) : std::nullopt;
  if (!clamp) return {};
  kernels::QuantizationParams quantization{inverse_scale, clamp->alpha, clamp->beta, take_factor()};
  // Kernels clamp before they round, and merge the two clamps. That gives the same result if the
  // bounds are whole numbers and the scales are positive.
  if (!(inverse_scale > 0 && std::isfinite(inverse_scale) && quantization.scale > 0 &&
        clamp->alpha <= clamp->beta) ||
      clamp->alpha != std::rint(clamp->alpha) || clamp->beta != std::rint(clamp->beta)) {
    return {};
  }
  if (activation) {
    if (!(activation->alpha <= activation->beta)) return {};
    quantization.low =
        std::clamp(std::rint(activation->alpha * inverse_scale), clamp->alpha, clamp->beta);
    quantization.high =
        std::clamp(std::rint(activation->beta * inverse_scale), clamp->alpha, clamp->beta);
  }
  ops = rest;
  return quantization;
}

std::optional<kernels::QuantizationParams> TakeFinalFakeQuantize(
    const ir::Node& node, std::span<const ir::EpilogueOp>& ops) {
  for (size_t first = 0; first < ops.size(); ++first) {
    std::span<const ir::EpilogueOp> rest = ops.subspan(first);
    if (const auto quantization = TakeFakeQuantize(node, rest); quantization && rest.empty()) {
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
  const auto quantization = TakeFinalFakeQuantize(*node, ops);
  const bool fits = quantization && quantization->low >= -128 && quantization->low <= 0 &&
                    quantization->high >= 0 && quantization->high <= 127 &&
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
  return TakeFinalFakeQuantize(node, ops) && ops.empty();
}

}  // namespace skiff::cpu
