// Finds the quantisations that can be left to the layers that read them.
#include "backends/cpu/int8/plan.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "backends/cpu/host.h"
#include "backends/cpu/int8/epilogue.h"
#include "ir/quantization.h"

namespace skiff::cpu {
namespace {

// Whether quantising before the node and after it give the same result.
bool CommutesWithQuantization(const ir::Node& node) {
  return node.inputs.size() == 1 && node.As<ir::Pad>() == nullptr && ir::OnlyMovesElements(node);
}

bool OnlyQuantizes(const ir::Node& node) {
  const ir::Epilogue all = ElementwiseOpsOf(node);
  std::span<const ir::EpilogueOp> ops = all;
  return node.As<ir::Elementwise>() != nullptr && TakeFakeQuantize(ops) && ops.empty();
}

// A node that may store int8 has nothing to gain, unless it then need not run at all.
bool GainsByDeferring(const ir::Node& node) {
  if (OnlyQuantizes(node)) return !ir::Int8ScaleOf(node.inputs[0]);
  return !((RunsInInt8(node) || CanMapInInt8(node)) && Int8EpilogueForm(node).CanWriteInt8());
}

// Products of int16 have at most twice the rate of floats, and Winograd's convolution saves more
// than that. The sizes from which it does are estimates.
bool PrefersWinograd(const ir::Conv& conv, const ir::Shape& weights) {
  constexpr int64_t kLeastChannels = 32;
  constexpr int64_t kLeastFilters = 16;
  return Kernels().int8.word_terms == 2 && conv.groups == 1 && conv.window.size == Ints{3, 3} &&
         conv.window.stride == Ints{1, 1} && conv.window.dilation == Ints{1, 1} &&
         weights[0].value() >= kLeastFilters && weights[1].value() >= kLeastChannels;
}

}  // namespace

std::optional<kernels::QuantizationParams> TakeFakeQuantize(std::span<const ir::EpilogueOp>& ops) {
  const bool clamps = !ops.empty() && ops[0].function.fn == ir::Fn::kClamp &&
                      ops[0].function.alpha <= ops[0].function.beta;
  const size_t count = clamps ? 2 : 1;
  if (ops.size() < count) return {};
  const ir::Function& quantize = ops[count - 1].function;
  if (quantize.fn != ir::Fn::kQuantize || !(quantize.alpha > 0 && std::isfinite(quantize.alpha)))
    return {};
  kernels::QuantizationParams result{quantize.alpha, INT8_MIN, INT8_MAX, quantize.beta};
  if (clamps) {
    const auto rounded = [&](float bound) {
      return std::clamp<float>(std::rint(bound * quantize.alpha), INT8_MIN, INT8_MAX);
    };
    result.low = rounded(ops[0].function.alpha);
    result.high = rounded(ops[0].function.beta);
  }
  ops = ops.subspan(count);
  return result;
}

std::optional<kernels::QuantizationParams> TakeFinalFakeQuantize(
    std::span<const ir::EpilogueOp>& ops) {
  for (size_t count = std::min<size_t>(2, ops.size()); count > 0; --count) {
    std::span<const ir::EpilogueOp> rest = ops.last(count);
    if (const auto quantization = TakeFakeQuantize(rest); quantization && rest.empty()) {
      ops = ops.first(ops.size() - count);
      return quantization;
    }
  }
  return {};
}

bool RunsInInt8(const ir::Node& node) {
  // A deeper sum could overflow 32 bits.
  constexpr int64_t kMostDepth = 1 << 16;
  // The kernels copy all the cells that a window spans, whether it reads them or not.
  constexpr int64_t kLongestStep = 64;
  if (Kernels().int8.gemm.run == nullptr || !ir::Int8LayerOf(node)) return false;
  const ir::Dim& filters = node.shape_before_epilogue.back();
  const int64_t weights = ir::Volume(node.inputs[1]->shape).value();
  if (weights == 0 || weights / filters.value() > kMostDepth ||
      node.output()->shape.back() != filters)
    return false;
  const auto* conv = node.As<ir::Conv>();
  if (conv == nullptr) return node.inputs[1]->rank() == 2;
  if (PrefersWinograd(*conv, node.inputs[1]->shape)) return false;
  return conv->window.size.size() <= 2 && std::ranges::max(conv->window.stride) <= kLongestStep &&
         std::ranges::max(conv->window.dilation) <= kLongestStep;
}

bool CanMapInInt8(const ir::Node& node) {
  const auto* elementwise = node.As<ir::Elementwise>();
  const ir::Value* result = node.output();
  if (Kernels().int8.requantize == nullptr || elementwise == nullptr ||
      !IsFusable(elementwise->function.fn) || result->dtype != DType::kFloat32 ||
      result->rank() == 0 || !result->shape.back().is_constant())
    return false;
  const Int8EpilogueForm form(node);
  return form.is_complete && node.inputs[form.x]->shape.back() == result->shape.back();
}

QuantizationPlan::QuantizationPlan(const runtime::Partition& partition,
                                   const std::function<bool(const ir::Node&)>& can_defer) {
  // How many uses of each value quantise it for themselves.
  std::unordered_map<const ir::Value*, int> quantizing_uses;
  for (const ir::Node* node : std::views::reverse(partition.nodes)) {
    if (RunsInInt8(*node)) ++quantizing_uses[node->inputs[0]];
    const auto uses =
        node->outputs.size() == 1 ? quantizing_uses.find(node->output()) : quantizing_uses.end();
    if (uses == quantizing_uses.end() || uses->second < node->output()->uses) continue;
    if (CommutesWithQuantization(*node)) {
      ++quantizing_uses[node->inputs[0]];
    } else if (can_defer(*node) && GainsByDeferring(*node)) {
      const ir::Epilogue all = ElementwiseOpsOf(*node);
      std::span<const ir::EpilogueOp> ops = all;
      if (const auto quantization = TakeFinalFakeQuantize(ops)) deferred_[node] = *quantization;
    }
  }
}

kernels::QuantizationParams QuantizationPlan::InputOf(const ir::Node& layer) const {
  const ir::Value* x = layer.inputs[0];
  while (x->producer != nullptr && CommutesWithQuantization(*x->producer)) x = x->Operand(0);
  if (const auto deferred = deferred_.find(x->producer); deferred != deferred_.end())
    return deferred->second;
  const float scale = ir::Int8LayerOf(layer).value_or(ir::Int8Layer{1}).input_scale;
  return {1 / scale, INT8_MIN, INT8_MAX, scale};
}

bool QuantizationPlan::SkipsNode(const ir::Node& node) const {
  return DefersQuantization(node) && OnlyQuantizes(node);
}

}  // namespace skiff::cpu
