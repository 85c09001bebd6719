#include "passes/patterns.h"

#include <algorithm>

#include "reference/evaluate.h"

namespace skiff::passes {
namespace {

ir::Window PointwiseWindow(const Value* x) {
  const size_t spatial = x->rank() - 2;
  return {Ints(spatial, 1),
          Ints(spatial, 1),
          Ints(spatial, 1),
          ir::Shape(spatial, 0),
          {x->shape.begin() + 1, x->shape.end() - 1}};
}

}  // namespace

const ir::Function* FromFunction(const Value* x, Fn fn) {
  const auto* op = x->From<ir::Elementwise>();
  return op != nullptr && op->function.fn == fn && x->dtype == DType::kFloat32 ? &op->function
                                                                               : nullptr;
}

std::optional<WithConstant> FromConstantOperand(const Value* y, Fn fn) {
  if (FromFunction(y, fn) == nullptr || y->is_constant) return {};
  if (y->Operand(1)->is_constant) return WithConstant{y->Operand(0), y->Operand(1)};
  if (y->Operand(0)->is_constant && (fn == Fn::kAdd || fn == Fn::kMul))
    return WithConstant{y->Operand(1), y->Operand(0)};
  return {};
}

std::optional<float> ScalarOf(const Value* x) {
  if (!x->is_constant || x->dtype != DType::kFloat32 || ir::Volume(x->shape) != 1) return {};
  return *reference::Evaluate(x).data<float>();
}

bool AllElements(const Value* constant, const std::function<bool(float)>& predicate) {
  const Tensor tensor = reference::Evaluate(constant);
  return std::all_of(tensor.data<float>(), tensor.data<float>() + tensor.size(), predicate);
}

bool IsPerChannel(const Value* operand, const Value* x) {
  const ir::Dim size = ir::Volume(operand->shape);
  return size == 1 || (size == operand->shape.back() && size == x->shape.back());
}

bool HasQuantization(const ir::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const auto& node) {
    const auto* op = node->template As<ir::Elementwise>();
    return op != nullptr && op->function.fn == Fn::kQuantize;
  });
}

std::optional<Layer> FromLayer(const Value* y, bool private_to_y) {
  Value* bias = nullptr;
  if (const auto sum = FromConstantOperand(y, Fn::kAdd)) {
    if (!IsPerChannel(sum->constant, sum->x) || (private_to_y && sum->x->uses > 1)) return {};
    bias = sum->constant;
    y = sum->x;
  }
  const bool is_linear = y->From<ir::Conv>() != nullptr ||
                         (y->From<ir::MatMul>() != nullptr && y->Operand(1)->rank() == 2);
  if (!is_linear || y->is_constant || y->dtype != DType::kFloat32 || !y->Operand(1)->is_constant)
    return {};
  return Layer{y->producer, bias};
}

Value* AddBias(Builder& b, Value* x, Value* bias) {
  return bias == nullptr ? x : b.Binary(Fn::kAdd, x, bias);
}

Value* PointwiseConv(Builder& b, Value* x, Value* weights) {
  return b.Add(ir::Conv{PointwiseWindow(x)}, {x, weights});
}

}  // namespace skiff::passes
