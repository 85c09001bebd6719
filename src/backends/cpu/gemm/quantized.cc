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

// Below this a float product is as quick, and above that a sum could overflow 32 bits.
constexpr int64_t kLeastDepth = 8;
constexpr int64_t kMostDepth = 1 << 15;

// Whether each element of the result is an element of the first input, and rounding either gives
// the same.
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

// The step, if `count` weights that are `stride` apart are int8 multiples of one.
std::optional<float> StepOf(const float* weights, int64_t count, int64_t stride) {
  float extreme = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (std::abs(weights[i * stride]) > std::abs(extreme)) extreme = weights[i * stride];
  }
  if (extreme == 0) extreme = -128;  // Any step will do, unless there is a NaN among the zeros.
  // Folding a batch norm may have turned the signs around, so the extreme is taken to be negative,
  // the side on which 128 fits. A wrong guess fails within a few weights.
  for (int multiple = 128; multiple > 0; --multiple) {
    const float step = -extreme / multiple;
    int64_t i = 0;
    for (; i < count; ++i) {
      const float exact = weights[i * stride] / step;
      if (!(std::abs(exact - std::rint(exact)) < 1e-3F && exact > -128.5F && exact < 127.5F)) break;
    }
    if (i == count) return step;
  }
  return {};
}

std::optional<QuantizedLayer> Recognize(const ir::Node& node) {
  const auto rounding = Int8RoundingOf(Origin(node.inputs[0]));
  if (!rounding) return {};
  QuantizedLayer layer{{1 / rounding->step, rounding->low, rounding->high, rounding->step}};
  // Packing evaluates them again: kept, they would be the whole model in floats.
  const Tensor weights = reference::Evaluate(node.inputs[1]);
  const int64_t filters = node.shape_before_epilogue.back().value();
  const int64_t depth = weights.size() / filters;
  for (int64_t filter = 0; filter < filters; ++filter) {
    const std::optional<float> step = node.As<ir::Conv>() != nullptr
                                          ? StepOf(weights.data<float>() + filter * depth, depth, 1)
                                          : StepOf(weights.data<float>() + filter, depth, filters);
    if (!step) return {};
    layer.filter_steps.push_back(*step);
  }
  layer.is_int8 = Kernels().gemm_int8 != nullptr && depth >= kLeastDepth && depth <= kMostDepth;
  return layer;
}

}  // namespace

std::optional<kernels::Rounding> TakeRounding(const ir::Node& node,
                                              std::span<const ir::EpilogueOp>& steps) {
  std::span<const ir::EpilogueOp> rest = steps;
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
  const float scale = take_factor();
  const auto clamp = take(Fn::kRoundEven) ? take(Fn::kClamp) : std::nullopt;
  if (!clamp) return {};
  kernels::Rounding rounding{scale, clamp->alpha, clamp->beta, take_factor()};
  // Clamping to whole numbers may come before the rounding, and every step keeps the order.
  if (!(scale > 0 && std::isfinite(scale) && rounding.step > 0 && clamp->alpha <= clamp->beta) ||
      clamp->alpha != std::rint(clamp->alpha) || clamp->beta != std::rint(clamp->beta)) {
    return {};
  }
  if (activation) {
    if (!(activation->alpha <= activation->beta)) return {};
    rounding.low = std::clamp(std::rint(activation->alpha * scale), clamp->alpha, clamp->beta);
    rounding.high = std::clamp(std::rint(activation->beta * scale), clamp->alpha, clamp->beta);
  }
  steps = rest;
  return rounding;
}

std::optional<kernels::Rounding> TakeFinalRounding(const ir::Node& node,
                                                   std::span<const ir::EpilogueOp>& steps) {
  for (size_t first = 0; first < steps.size(); ++first) {
    std::span<const ir::EpilogueOp> rest = steps.subspan(first);
    if (const auto rounding = TakeRounding(node, rest); rounding && rest.empty()) {
      steps = steps.first(first);
      return rounding;
    }
  }
  return {};
}

std::optional<kernels::Rounding> Int8RoundingOf(const ir::Node* node) {
  if (node == nullptr) return {};
  const ir::Epilogue all = ElementwiseOpsOf(*node);
  std::span<const ir::EpilogueOp> steps = all;
  const auto rounding = TakeFinalRounding(*node, steps);
  const bool fits = rounding && rounding->low >= -128 && rounding->low <= 0 &&
                    rounding->high >= 0 && rounding->high <= 127 && std::isnormal(rounding->step);
  return fits ? rounding : std::nullopt;
}

Quantization::Quantization(const runtime::Partition& partition, const Test& is_layer,
                           const Test& can_skip_rounding) {
  std::unordered_map<const ir::Value*, int> rounding_uses;  // Those that round for themselves.
  for (const ir::Node* node : std::views::reverse(partition.nodes)) {
    if (auto layer = is_layer(*node) ? Recognize(*node) : std::nullopt) {
      rounding_uses[node->inputs[0]] += layer->is_int8;
      layers_[node] = std::move(*layer);
    }
    const auto uses =
        node->outputs.size() == 1 ? rounding_uses.find(node->output()) : rounding_uses.end();
    if (uses == rounding_uses.end() || uses->second < node->output()->uses) continue;
    if (OnlyMoves(*node))
      ++rounding_uses[node->inputs[0]];
    else if (can_skip_rounding(*node))
      unrounded_.insert(node);
  }
  for (auto& [node, layer] : layers_) {
    const ir::Node* origin = Origin(node->inputs[0]);
    if (SkipsRounding(*origin)) layer.input = Int8RoundingOf(origin).value_or(layer.input);
  }
}

const QuantizedLayer* Quantization::LayerOf(const ir::Node& node) const {
  const auto found = layers_.find(&node);
  return found != layers_.end() ? &found->second : nullptr;
}

bool Quantization::SkipsWhole(const ir::Node& node) const {
  if (!SkipsRounding(node) || node.As<ir::Elementwise>() == nullptr) return false;
  const ir::Epilogue all = ElementwiseOpsOf(node);
  std::span<const ir::EpilogueOp> steps = all;
  return TakeFinalRounding(node, steps) && steps.empty();
}

}  // namespace skiff::cpu
