#include "backends/cpu/quantized.h"

#include <algorithm>
#include <cmath>

#include "reference/evaluate.h"

namespace skiff::cpu {
namespace {

using ir::Fn;

// Whether each element of the result is an element of the first input.
bool OnlyMoves(const ir::Node& node) {
  const auto* pool = node.As<ir::Pool>();
  const auto* resize = node.As<ir::Resize>();
  return node.epilogue.empty() &&
         (node.As<ir::Reshape>() != nullptr || node.As<ir::Transpose>() != nullptr ||
          node.As<ir::Slice>() != nullptr ||
          (pool != nullptr && pool->kind == ir::Pool::Kind::kMax) ||
          (resize != nullptr && resize->filter == ir::Resize::Filter::kNearest));
}

}  // namespace

std::optional<kernels::Rounding> TakeRounding(const ir::Node& node,
                                              std::span<const ir::Step>& steps) {
  std::span<const ir::Step> rest = steps;
  const auto take_factor = [&] {
    if (rest.empty() || rest[0].function.fn != Fn::kMul) return 1.0F;
    const ir::Value* factor = node.inputs[rest[0].operand];
    if (!factor->is_constant || ir::Product(factor->shape) != 1) return 1.0F;
    rest = rest.subspan(1);
    return *reference::Evaluate(factor).data<float>();
  };
  const float scale = take_factor();
  if (rest.size() < 2 || rest[0].function.fn != Fn::kRoundEven || rest[1].function.fn != Fn::kClamp)
    return {};
  const ir::Function clamp = rest[1].function;
  rest = rest.subspan(2);
  const float step = take_factor();
  steps = rest;
  return kernels::Rounding{scale, clamp.alpha, clamp.beta, step};
}

ir::Epilogue AllSteps(const ir::Node& node) {
  ir::Epilogue steps = node.epilogue;
  if (const auto* elementwise = node.As<ir::Elementwise>())
    steps.insert(steps.begin(), {elementwise->function, node.arity == 2 ? 1 : -1});
  return steps;
}

std::optional<float> StepOf(const ir::Value* x) {
  while (x->producer != nullptr && OnlyMoves(*x->producer)) x = x->Operand(0);
  if (x->producer == nullptr) return {};
  const ir::Epilogue steps = AllSteps(*x->producer);
  for (size_t first = 0; first < steps.size(); ++first) {
    std::span<const ir::Step> rest = std::span(steps).subspan(first);
    const auto rounding = TakeRounding(*x->producer, rest);
    const auto is_int8 = [](float bound) {
      return bound >= -128 && bound <= 127 && bound == std::round(bound);
    };
    if (rounding && rest.empty() && is_int8(rounding->low) && is_int8(rounding->high) &&
        std::isnormal(rounding->step))
      return rounding->step;
  }
  return {};
}

std::optional<float> StepOf(const float* weights, int64_t count, int64_t stride) {
  float extreme = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (std::abs(weights[i * stride]) > std::abs(extreme)) extreme = weights[i * stride];
  }
  if (extreme == 0) return 1;
  // Folding a batch norm may have turned the signs around, so the extreme is taken to be negative,
  // the side on which 128 fits. A wrong guess fails within a few weights.
  for (int multiple = 128; multiple > 0; --multiple) {
    const float step = -extreme / multiple;
    int64_t i = 0;
    for (; i < count; ++i) {
      const float exact = weights[i * stride] / step;
      if (!(std::abs(exact - std::rint(exact)) < 1e-3F && exact < 127.5F)) break;
    }
    if (i == count) return step;
  }
  return {};
}

}  // namespace skiff::cpu
