// Fuses softmax(Q K^T * scale + bias) V into one Attention primitive, whose scores never leave the
// cache.

#include "passes/passes.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"

namespace skiff::passes {
namespace {

// This limits how many scalar factors, transposes and reshapes are looked through.
constexpr int kMaxDepth = 16;

// Returns x without its scalar factors, and multiplies `scale` by them.
Value* WithoutScale(Builder& b, Value* x, float& scale, int depth = 0) {
  if (x->uses > 1 || depth == kMaxDepth) return x;
  for (Fn fn : {Fn::kMul, Fn::kDiv}) {
    const auto applied = FromConstantOperand(x, fn);
    if (const auto factor = applied ? ScalarOf(applied->constant) : std::nullopt) {
      scale = fn == Fn::kMul ? scale * *factor : scale / *factor;
      return WithoutScale(b, applied->x, scale, depth + 1);
    }
  }
  if (x->From<ir::Transpose>() != nullptr || x->From<ir::Reshape>() != nullptr) {
    Value* plain = WithoutScale(b, x->Operand(0), scale, depth + 1);
    if (plain != x->Operand(0)) return b.Add(x->producer->op, {plain});
  }
  return x;
}

// Returns the MatMul that x is a scalar multiple of, or null.
const Value* ScaledMatMul(const Value* x) {
  for (int depth = 0; x->uses == 1 && x->From<ir::MatMul>() == nullptr; ++depth) {
    auto applied = FromConstantOperand(x, Fn::kMul);
    if (!applied) applied = FromConstantOperand(x, Fn::kDiv);
    if (depth == kMaxDepth || !applied || !ScalarOf(applied->constant)) return nullptr;
    x = applied->x;
  }
  return x->uses == 1 ? x : nullptr;
}

// BART and its kin keep the heads in the batch axis, and take them out only to add the mask. This
// returns that sum, if x is a reshape of one.
const Value* MaskedByHead(const Value* x) {
  if (x->From<ir::Reshape>() == nullptr || x->uses > 1) return nullptr;
  const Value* sum = x->Operand(0);
  if (FromFunction(sum, Fn::kAdd) == nullptr || sum->uses > 1) return nullptr;
  const Value* split = sum->Operand(0);
  const bool matches = split->From<ir::Reshape>() != nullptr && split->uses == 1 &&
                       split->Operand(0)->shape == x->shape &&
                       ScaledMatMul(split->Operand(0)) != nullptr;
  return matches ? sum : nullptr;
}

Value* Fuse(Builder& b, const Node& node) {
  if (node.As<ir::MatMul>() == nullptr || node.output()->dtype != DType::kFloat32) return nullptr;
  const Value* weights = node.inputs[0];
  const int rank = weights->rank();
  const auto* softmax = weights->From<ir::Softmax>();
  if (softmax == nullptr || softmax->axis != rank - 1 || weights->uses > 1 ||
      (rank != 3 && rank != 4))
    return nullptr;
  Value* scores = weights->Operand(0);
  Value* bias = nullptr;
  if (const Value* by_head = MaskedByHead(scores)) {
    const ir::Shape& shape = by_head->Operand(0)->shape;
    bias = b.Reshape(b.Expand(by_head->Operand(1), shape), scores->shape);
    scores = by_head->Operand(0)->Operand(0);
  } else if (FromFunction(scores, Fn::kAdd) != nullptr && scores->uses == 1) {
    const int side = ScaledMatMul(scores->Operand(0)) != nullptr ? 0 : 1;
    bias = scores->Operand(1 - side);
    scores = scores->Operand(side);
  }
  const Value* matmul = ScaledMatMul(scores);
  if (matmul == nullptr || matmul->Operand(1)->rank() != rank || node.inputs[1]->rank() != rank)
    return nullptr;

  // Whatever the two MatMuls would have broadcast is expanded, which is only a view.
  const auto expanded = [&](Value* x, const ir::Dim& length) {
    ir::Shape shape = node.output()->shape;
    shape[rank - 2] = length;
    shape[rank - 1] = x->shape.back();
    return b.Expand(x, shape);
  };
  const ir::Dim& keys = weights->shape.back();
  float scale = 1;
  WithoutScale(b, scores, scale);
  std::vector<Value*> inputs = {
      expanded(WithoutScale(b, matmul->Operand(0), scale), weights->shape[rank - 2]),
      expanded(b.MoveAxis(WithoutScale(b, matmul->Operand(1), scale), -1, -2), keys),
      expanded(node.inputs[1], node.inputs[1]->shape[rank - 2])};
  if (bias != nullptr) inputs.push_back(bias);
  if (rank == 3) {
    for (Value*& input : inputs) input = b.Unsqueeze(input, 1);
  }
  Value* result = b.Add(ir::Attention{scale}, inputs);
  return rank == 3 ? b.Squeeze(result, 2) : b.MoveAxis(result, 1, 2);
}

}  // namespace

void FuseAttention(ir::Graph& graph) {
  if (!Rewrite(graph, Fuse)) return;
  SinkTransposes(graph);
  SinkReshapes(graph);
}

}  // namespace skiff::passes
