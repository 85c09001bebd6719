// Fuses elementwise work into the epilogue of the kernel that produces its operand. The kernel then
// applies it before the result leaves the registers or the cache.
#include <algorithm>

#include "passes/passes.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"

namespace skiff::passes {
namespace {

// Real epilogues have up to seven operations. The bound lets a back end keep one in a fixed array.
constexpr size_t kMaxEpilogueOps = 8;

// Rates how well the producer of x could take `result`'s function into its epilogue. 0 means that
// it cannot.
int Suitability(const Value* x, const Value* result) {
  const Node* host = x->producer;
  if (host == nullptr || x->is_constant || x->uses > 1 || host->epilogue.size() >= kMaxEpilogueOps)
    return 0;
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (x->shape[axis] == 1 && result->shape[axis] != 1) return 0;
  }
  if (host->As<ir::Conv>() != nullptr || host->As<ir::MatMul>() != nullptr) return 2;
  // Attention computes each head separately, so its epilogue takes only functions of one operand.
  if (host->As<ir::Attention>() != nullptr) return result->producer->arity == 1;
  const auto* elementwise = host->As<ir::Elementwise>();
  return host->As<ir::LayerNorm>() != nullptr ||
         (elementwise != nullptr && IsFusable(elementwise->function.fn));
}

// Gives a function of a concat to the producers of its parts, if all of them can take it.
Value* FuseIntoParts(Builder& b, const Node& node) {
  const Value* whole = node.inputs[0];
  std::vector<Value*> parts = whole->producer->inputs;
  const auto suits = [&](const Value* part) { return Suitability(part, node.output()) > 0; };
  if (whole->uses > 1 || !std::ranges::all_of(parts, suits)) return nullptr;
  for (Value*& part : parts)
    part = b.AddToEpilogue(part, node.As<ir::Elementwise>()->function, nullptr, false);
  return b.Add(whole->producer->op, parts);
}

Value* Fuse(Builder& b, const Node& node) {
  const auto* op = node.As<ir::Elementwise>();
  if (op == nullptr || node.output()->dtype != DType::kFloat32 || !IsFusable(op->function.fn))
    return nullptr;
  const bool is_binary = node.arity == 2;
  if (!is_binary && node.inputs[0]->From<ir::Concat>() != nullptr) return FuseIntoParts(b, node);
  const int side = is_binary && Suitability(node.inputs[1], node.output()) >
                                    Suitability(node.inputs[0], node.output());
  if (Suitability(node.inputs[side], node.output()) == 0) return nullptr;
  const bool commutes = op->function.fn == Fn::kAdd || op->function.fn == Fn::kMul;
  return b.AddToEpilogue(node.inputs[side], op->function,
                         is_binary ? node.inputs[1 - side] : nullptr, side == 1 && !commutes);
}

}  // namespace

void FuseEpilogues(ir::Graph& graph) { Rewrite(graph, Fuse); }

}  // namespace skiff::passes
