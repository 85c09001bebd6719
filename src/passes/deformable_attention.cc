// Fuses deformable attention, which samples a grid on each level, stacks the samples, weights them
// and adds them up, into one SamplePoints. The heads leave the batch axis too, so that neither the
// values nor the result need be copied into another order.
#include <algorithm>

#include "passes/passes.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"

namespace skiff::passes {
namespace {

using ir::Dim;
using ir::SamplePoints;

// This limits how many transposes and reshapes are looked through.
constexpr int kMaxDepth = 8;

// Returns what x is made from by reshapes, if nothing else uses any of them, and otherwise null.
const Value* BeforeReshapes(const Value* x) {
  while (x->uses == 1 && x->From<ir::Reshape>() != nullptr) x = x->Operand(0);
  return x->uses == 1 ? x : nullptr;
}

// Whether x is a transpose or a reshape that leaves the first axis alone.
bool KeepsFirstAxis(const Value* x) {
  if (const auto* transpose = x->From<ir::Transpose>()) return transpose->order[0] == 0;
  return x->From<ir::Reshape>() != nullptr && x->rank() > 0 && x->Operand(0)->rank() > 0 &&
         x->Operand(0)->shape[0] == x->shape[0];
}

// Returns what the reshape that formed x's first axis was given, or null if no reshape formed it.
const Value* BeforeFirstAxis(const Value* x) {
  for (int depth = 0; depth < kMaxDepth && KeepsFirstAxis(x); ++depth) x = x->Operand(0);
  return x->From<ir::Reshape>() != nullptr && x->Operand(0)->rank() > 0 ? x->Operand(0) : nullptr;
}

// Splits the first axis of x in two. It does so as early as it can, where the split undoes a merge.
Value* SplitFirstAxis(Builder& b, Value* x, const Dim& batch, const Dim& heads, int depth = 0) {
  ir::Shape shape = x->shape;
  shape[0] = heads;
  shape.insert(shape.begin(), batch);
  if (depth == kMaxDepth || !KeepsFirstAxis(x)) return b.Reshape(x, shape);
  Value* source = SplitFirstAxis(b, x->Operand(0), batch, heads, depth + 1);
  const auto* transpose = x->From<ir::Transpose>();
  if (transpose == nullptr) return b.Reshape(source, shape);
  ir::Axes order = {0};
  for (const int axis : transpose->order) order.push_back(axis + 1);
  return b.Transpose(source, order);
}

bool IsOnes(const Value* x) {
  while (x->From<ir::Expand>() != nullptr || x->From<ir::Reshape>() != nullptr) x = x->Operand(0);
  return ScalarOf(x) == 1.0F;
}

// Returns the grid samples whose stack `samples` is, which is [planes, queries, points, channels].
std::vector<const Node*> LevelsOf(const Value* samples) {
  const ir::Shape& shape = samples->shape;
  const Value* stack = BeforeReshapes(samples);
  if (stack == nullptr) return {};
  std::vector<const Value*> parts = {stack};
  if (const auto* concat = stack->From<ir::Concat>()) {
    if (ir::Volume(std::span(stack->shape).first(concat->axis)) != shape[0] * shape[1]) return {};
    parts.assign(stack->producer->inputs.begin(), stack->producer->inputs.end());
  }
  std::vector<const Node*> levels;
  for (const Value* part : parts) {
    part = BeforeReshapes(part);
    if (part == nullptr || part->From<SamplePoints>() == nullptr ||
        part->producer->arity != SamplePoints::kOperandsOfLevel || !IsOnes(part->Operand(3)) ||
        part->Operand(1)->shape[3] != 1) {
      return {};
    }
    const Dim points = FloorDiv(part->shape[1], shape[1]);
    if (part->shape != ir::Shape{shape[0], shape[1] * points, 1, shape[3]}) return {};
    levels.push_back(part->producer);
  }
  return levels;
}

Value* FuseLevels(Builder& b, Value* samples, Value* weights) {
  const ir::Shape& shape = samples->shape;
  if (shape[1] == 0 || weights->shape != ir::Shape{shape[0], shape[1], shape[2], 1}) return nullptr;
  const std::vector<const Node*> levels = LevelsOf(samples);
  if (levels.empty() || levels.size() > SamplePoints::kMostLevels) return nullptr;
  const Value* values = BeforeFirstAxis(levels[0]->inputs[0]);
  Dim batch = values != nullptr && values->shape[0] != 0 ? values->shape[0] : shape[0];
  Dim heads = batch == shape[0] ? 1 : FloorDiv(shape[0], batch);
  if (!heads.is_constant() || batch * heads != shape[0]) {
    batch = shape[0];
    heads = 1;
  }
  const auto by_head = [&](Value* x, const Dim& points) {
    return b.Reshape(SplitFirstAxis(b, x, batch, heads), {batch, heads, shape[1], points});
  };
  weights = by_head(weights, shape[2]);
  std::vector<Value*> operands;
  Dim first_point;
  for (const Node* level : levels) {
    const Dim points = FloorDiv(level->output()->shape[1], shape[1]);
    operands.insert(operands.end(),
                    {b.Squeeze(SplitFirstAxis(b, level->inputs[0], batch, heads), 2),
                     by_head(level->inputs[1], points), by_head(level->inputs[2], points),
                     b.Slice(weights, 3, first_point, points)});
    first_point = first_point + points;
  }
  return b.Reshape(b.MoveAxis(b.Add(SamplePoints{}, operands), 2, 1),
                   {shape[0], shape[1], 1, shape[3]});
}

// The reshape that takes the heads out of the batch axis again can then meet its inverse.
Value* UnmergeHeads(Builder& b, const Node& reshape) {
  Value* x = reshape.inputs[0];
  const Value* by_head = x->rank() > 0 ? BeforeFirstAxis(x) : nullptr;
  if (by_head == nullptr || by_head->From<ir::Transpose>() == nullptr ||
      by_head->Operand(0)->From<SamplePoints>() == nullptr || KeepsFirstAxis(reshape.output()) ||
      by_head->shape[0] * by_head->shape[1] != x->shape[0]) {
    return nullptr;
  }
  return b.Reshape(SplitFirstAxis(b, x, by_head->shape[0], by_head->shape[1]),
                   reshape.output()->shape);
}

Value* Fuse(Builder& b, const Node& node) {
  if (node.As<ir::Reshape>() != nullptr) return UnmergeHeads(b, node);
  const auto* reduce = node.As<ir::Reduce>();
  if (reduce == nullptr || reduce->kind != ir::Reduce::Kind::kSum || reduce->axes != ir::Axes{2})
    return nullptr;
  const Value* terms = node.inputs[0];
  if (terms->rank() != 4 || terms->uses > 1 || FromFunction(terms, Fn::kMul) == nullptr)
    return nullptr;
  Value* fused = FuseLevels(b, terms->Operand(0), terms->Operand(1));
  return fused != nullptr ? fused : FuseLevels(b, terms->Operand(1), terms->Operand(0));
}

}  // namespace

void FuseDeformableAttention(ir::Graph& graph) {
  const auto samples = [](const auto& node) {
    return node->template As<SamplePoints>() != nullptr;
  };
  if (std::ranges::any_of(graph.nodes, samples) && Rewrite(graph, Fuse)) SinkTransposes(graph);
}

}  // namespace skiff::passes
