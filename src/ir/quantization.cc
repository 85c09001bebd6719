#include "ir/quantization.h"

#include <cmath>
#include <unordered_set>
#include <vector>

namespace skiff::ir {

Value* AddQuantize(Builder& b, Value* x, float factor, float scale, int low, int high) {
  if (low > INT8_MIN || high < INT8_MAX) {
    x = b.Unary(Fn::kClamp, x, low > INT8_MIN ? static_cast<float>(low) / factor : -INFINITY,
                high < INT8_MAX ? static_cast<float>(high) / factor : INFINITY);
  }
  return b.Unary(Fn::kQuantize, x, factor, scale);
}

bool OnlyMovesElements(const Node& node) {
  if (!node.epilogue.empty()) return false;
  if (const auto* pool = node.As<Pool>()) return pool->kind == Pool::Kind::kMax;
  if (const auto* resize = node.As<Resize>()) return resize->filter == Resize::Filter::kNearest;
  if (const auto* pad = node.As<Pad>()) return pad->mode != Pad::Mode::kConstant || pad->value == 0;
  return node.As<Reshape>() != nullptr || node.As<Transpose>() != nullptr ||
         node.As<Slice>() != nullptr || node.As<Expand>() != nullptr ||
         node.As<Concat>() != nullptr || node.As<DepthToSpace>() != nullptr;
}

std::optional<float> Int8ScaleOf(const Value* x) {
  std::optional<float> scale;
  std::unordered_set<const Value*> seen;
  for (std::vector<const Value*> pending = {x}; !pending.empty();) {
    const Node* node = pending.back()->producer;
    pending.pop_back();
    if (node == nullptr) return {};
    if (OnlyMovesElements(*node)) {
      for (const Value* input : node->inputs) {
        if (seen.insert(input).second) pending.push_back(input);
      }
      continue;
    }
    const Epilogue ops = ElementwiseOpsOf(*node);
    if (ops.empty() || ops.back().function.fn != Fn::kQuantize) return {};
    const float own = ops.back().function.beta;
    if (scale.value_or(own) != own) return {};
    scale = own;
  }
  return scale;
}

std::optional<Int8Layer> Int8LayerOf(const Node& node) {
  const auto* conv = node.As<Conv>();
  const auto* product = node.As<MatMul>();
  const float scale = conv != nullptr      ? conv->input_scale
                      : product != nullptr ? product->input_scale
                                           : 0;
  if (scale == 0) return {};
  return Int8Layer{scale, node.inputs[1]->Operand(0), node.inputs[1]->Operand(1)};
}

}  // namespace skiff::ir
