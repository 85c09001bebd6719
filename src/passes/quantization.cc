// Makes one function of each pair of operators that quantise and dequantise a tensor. Tools give
// each reader a pair of its own; once those are merged, the producer can take it as an epilogue.
#include "ir/quantization.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "passes/passes.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"

namespace skiff::passes {
namespace {

// Rewrites quantize(x) * scale as a kQuantize with that scale.
Value* AbsorbScale(Builder& b, const Node& node) {
  const auto product = FromConstantOperand(node.output(), Fn::kMul);
  const ir::Function* quantize = product ? FromFunction(product->x, Fn::kQuantize) : nullptr;
  if (quantize == nullptr || quantize->beta != 1) return nullptr;
  const float scale = ScalarOf(product->constant).value_or(0);
  if (scale <= 0 || !std::isnormal(scale)) return nullptr;
  return b.Unary(Fn::kQuantize, product->x->Operand(0), quantize->alpha, scale);
}

void ShareEqualFunctions(ir::Graph& graph) {
  std::map<std::tuple<const Value*, Fn, uint32_t, uint32_t>, Value*> first;
  Rewrite(graph, [&](Builder&, const Node& node) -> Value* {
    for (const Fn fn : {Fn::kClamp, Fn::kQuantize}) {
      if (const ir::Function* function = FromFunction(node.output(), fn)) {
        const std::tuple key{node.inputs[0], fn, std::bit_cast<uint32_t>(function->alpha),
                             std::bit_cast<uint32_t>(function->beta)};
        return first.try_emplace(key, node.output()).first->second;
      }
    }
    return nullptr;
  });
}

// Merges a ReLU with the clamp that narrows a range, and drops the quantisation of what is already
// quantised alike.
Value* DropRepeats(Builder& b, const Node& node) {
  if (const ir::Function* quantize = FromFunction(node.output(), Fn::kQuantize)) {
    const bool restores = std::abs(quantize->alpha * quantize->beta - 1) < 1e-5F;
    return restores && ir::Int8ScaleOf(node.inputs[0]) == quantize->beta ? node.inputs[0] : nullptr;
  }
  const ir::Function* outer = FromFunction(node.output(), Fn::kClamp);
  const ir::Function* inner = outer != nullptr ? FromFunction(node.inputs[0], Fn::kClamp) : nullptr;
  if (inner == nullptr || node.inputs[0]->uses > 1 ||
      !(inner->alpha <= inner->beta && outer->alpha <= outer->beta)) {
    return nullptr;
  }
  return b.Unary(Fn::kClamp, node.inputs[0]->Operand(0),
                 std::clamp(inner->alpha, outer->alpha, outer->beta),
                 std::clamp(inner->beta, outer->alpha, outer->beta));
}

// Whether quantising the operands of the node that gives x instead of x has the same result, and
// lets their producers store int8.
bool CanQuantizeOperands(const Value* x) {
  const Node* node = x->producer;
  return node != nullptr && !x->is_constant && x->uses == 1 && ir::OnlyMovesElements(*node) &&
         (node->As<ir::Concat>() != nullptr || node->As<ir::Pool>() != nullptr ||
          node->As<ir::Resize>() != nullptr);
}

Value* QuantizeEarly(Builder& b, Value* x, std::span<const ir::Function> functions, int depth) {
  if (depth > 0 && CanQuantizeOperands(x)) {
    std::vector<Value*> operands = x->producer->inputs;
    for (Value*& operand : operands) operand = QuantizeEarly(b, operand, functions, depth - 1);
    return b.Add(x->producer->op, operands);
  }
  for (const ir::Function& function : functions) x = b.Apply(function, {x});
  return x;
}

// Moves a quantisation, with the clamp that narrows its range, ahead of concats, max pools and
// nearest resizes.
Value* Hoist(Builder& b, const Node& node) {
  constexpr int kMostDepth = 4;
  const ir::Function* quantize = FromFunction(node.output(), Fn::kQuantize);
  if (quantize == nullptr || !(quantize->alpha > 0 && quantize->beta > 0)) return nullptr;
  std::vector<ir::Function> functions = {*quantize};
  Value* x = node.inputs[0];
  if (const ir::Function* clamp = FromFunction(x, Fn::kClamp); clamp != nullptr && x->uses == 1) {
    functions.insert(functions.begin(), *clamp);
    x = x->Operand(0);
  }
  return CanQuantizeOperands(x) ? QuantizeEarly(b, x, functions, kMostDepth) : nullptr;
}

}  // namespace

void MergeQuantization(ir::Graph& graph) {
  if (!HasQuantization(graph)) return;
  Rewrite(graph, AbsorbScale);
  ShareEqualFunctions(graph);
  Rewrite(graph, DropRepeats);
  if (Rewrite(graph, Hoist)) Rewrite(graph, DropRepeats);
}

}  // namespace skiff::passes
