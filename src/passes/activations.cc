// Replaces activations that a model spells out, such as x * sigmoid(x), with one function. Spelled
// out, they use their input twice, which keeps them out of an epilogue.
#include "passes/passes.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"

namespace skiff::passes {
namespace {

// Returns the number if y is fn(x, number).
std::optional<float> NumberAppliedTo(const Value* x, const Value* y, Fn fn) {
  const auto applied = FromConstantOperand(y, fn);
  return applied && applied->x == x ? ScalarOf(applied->constant) : std::nullopt;
}

// Rewrites x * gate(x) as swish or hard swish.
Value* FindSelfGate(Builder& b, Value* x, const Value* gate) {
  if (FromFunction(gate, Fn::kSigmoid) != nullptr) {
    const auto slope = gate->Operand(0) == x ? 1 : NumberAppliedTo(x, gate->Operand(0), Fn::kMul);
    return slope ? b.Unary(Fn::kSwish, x, *slope) : nullptr;
  }
  if (const auto* hard = FromFunction(gate, Fn::kHardSigmoid);
      hard != nullptr && gate->Operand(0) == x) {
    return b.Unary(Fn::kHardSwish, x, hard->alpha, hard->beta);
  }
  // The remaining form is x * clamp(x + offset, 0, top).
  if (const auto* clamp = FromFunction(gate, Fn::kClamp); clamp != nullptr && clamp->alpha == 0) {
    const float top = clamp->beta;
    const auto offset = NumberAppliedTo(x, gate->Operand(0), Fn::kAdd);
    if (offset && top >= 1 && top <= 256)
      return b.Binary(Fn::kMul, b.Unary(Fn::kHardSwish, x, 1 / top, *offset / top), top);
  }
  return nullptr;
}

// Rewrites x + x * gate as x * (gate + 1), where the gate is the small result of a
// squeeze-and-excitation block.
Value* FindResidualGate(Builder& b, Value* x, const Value* gated) {
  if (FromFunction(gated, Fn::kMul) == nullptr || gated->uses > 1) return nullptr;
  for (int side : {0, 1}) {
    Value* gate = gated->Operand(1 - side);
    if (gated->Operand(side) == x && gate->rank() > 2 && gate->shape[1] == 1 && x->shape[1] != 1) {
      return b.Binary(Fn::kMul, x, b.Binary(Fn::kAdd, gate, 1.0));
    }
  }
  return nullptr;
}

Value* Find(Builder& b, const Node& node) {
  const Value* y = node.output();
  if (const auto power = FromConstantOperand(y, Fn::kPow);
      power && ScalarOf(power->constant) == 2) {
    return b.Binary(Fn::kMul, power->x, power->x);
  }
  const bool is_mul = FromFunction(y, Fn::kMul) != nullptr;
  if (!is_mul && FromFunction(y, Fn::kAdd) == nullptr) return nullptr;
  for (int side : {0, 1}) {
    if (Value* found =
            (is_mul ? FindSelfGate : FindResidualGate)(b, y->Operand(side), y->Operand(1 - side)))
      return found;
  }
  return nullptr;
}

}  // namespace

void FindActivations(ir::Graph& graph) { Rewrite(graph, Find); }

}  // namespace skiff::passes
