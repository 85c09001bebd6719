#include "ir/builder.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>

#include "base/check.h"
#include "base/dtype.h"
#include "base/limits.h"
#include "ir/shape_rules.h"
#include "ir/tracked_extents.h"

namespace skiff::ir {
namespace {

// What a count that only the data can tell is taken to be, when kernels are chosen.
constexpr int64_t kTypicalCount = 100;

Axes Identity(int rank) {
  Axes order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

// Whether the primitive is left to the run even if its operands are constants. That holds if it
// uses a symbol, if it is random, or if its elements decide how long it takes.
bool NeedsRun(const Op& op) {
  if (const auto* extents = std::get_if<Extents>(&op)) return !IsConstant(extents->elements);
  if (const auto* slice = std::get_if<Slice>(&op)) return !slice->start.is_constant();
  if (const auto* pad = std::get_if<Pad>(&op)) return !IsConstant(pad->before);
  return NestedOf(op) != nullptr || std::holds_alternative<Random>(op) ||
         std::holds_alternative<LinearAlgebra>(op) || std::holds_alternative<Nms>(op) ||
         std::holds_alternative<MatrixNms>(op) || std::holds_alternative<RegionPool>(op);
}

void CheckLimits(const Shape& shape) {
  Check(shape.size() <= kMaxRank, "a result has {} axes; the limit is {}", shape.size(), kMaxRank);
  std::array<int64_t, kMaxRank> least{};
  std::ranges::transform(shape, least.begin(), [](const Dim& extent) {
    return extent.is_constant() ? extent.value() : 1;
  });
  CountCells(std::span(least).first(shape.size()));
}

}  // namespace

int NormalizeAxis(int64_t axis, int rank) {
  Check(axis >= -rank && axis < rank, "axis {} is out of range for a tensor of {} axes", axis,
        rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Axes InversePermutation(const Axes& order) {
  Axes inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int>(i);
  return inverse;
}

Node* Builder::Append(Op op, std::vector<Value*> inputs, std::vector<Type> results) {
  // This comes before the shapes are settled, since a requirement pins an extent only in a run that
  // has checked it.
  const bool is_constant =
      !NeedsRun(op) && std::ranges::all_of(inputs, &Value::is_constant) &&
      std::ranges::all_of(results, [](const Type& type) { return IsConstant(type.shape); });
  for (Type& type : results) {
    graph_.Settle(type.shape);
    CheckLimits(type.shape);
  }
  auto node = std::make_unique<Node>();
  node->op = std::move(op);
  node->arity = static_cast<int>(inputs.size());
  node->inputs = std::move(inputs);
  node->origin = origin_;
  if (!results.empty()) node->shape_before_epilogue = results[0].shape;
  for (Type& type : results) {
    node->outputs.push_back(
        std::make_unique<Value>(Value{std::move(type), node.get(), 0, is_constant}));
  }
  for (Value* input : node->inputs) ++input->uses;
  return graph_.nodes.emplace_back(std::move(node)).get();
}

Node* Builder::AddNode(Op op, std::vector<Value*> inputs) {
  std::vector<Type> results = InferTypes(op, inputs, *this);
  if (auto folded = FoldExtents(op, inputs, results)) {
    return Append(std::move(*folded), {}, std::move(results));
  }
  return Append(std::move(op), std::move(inputs), std::move(results));
}

Value* Builder::Add(Op op, std::vector<Value*> inputs) {
  return AddNode(std::move(op), std::move(inputs))->output();
}

Value* Builder::AddToEpilogue(Value* x, Function function, Value* operand, bool operand_first) {
  const Node& producer = *x->producer;
  std::vector<Value*> inputs = producer.inputs;
  Type result = *x;
  EpilogueOp fused{function};
  if (operand != nullptr) {
    fused = {function, static_cast<int>(inputs.size()), operand_first};
    inputs.push_back(operand);
    result = InferTypes(Elementwise{function}, std::vector{x, operand}, *this)[0];
  }
  Node* node = Append(producer.op, std::move(inputs), {std::move(result)});
  node->output()->is_constant &= x->is_constant;  // Import may have left x to the run.
  node->arity = producer.arity;
  node->shape_before_epilogue = producer.shape_before_epilogue;
  node->origin = producer.origin;
  node->epilogue = producer.epilogue;
  node->epilogue.push_back(fused);
  return node->output();
}

void Builder::Require(const Dim& actual, Requirement::Relation relation, const Dim& expected,
                      std::string_view subject) {
  using enum Requirement::Relation;
  if (actual == expected || (relation == kEqualOrOne && actual == 1) ||
      (relation == kAtLeast && (actual - expected).IsNonNegative())) {
    return;
  }
  if (actual.is_constant() && expected.is_constant()) {
    return Requirement{actual, relation, expected, std::string(subject)}.Verify({});
  }
  graph_.requirements.Add({actual, relation, expected, Format("{}: {}", origin_, subject)});
}

void Builder::RequireEqual(const Dim& actual, const Dim& expected, std::string_view subject) {
  Require(actual, Requirement::Relation::kEqual, expected, subject);
}

void Builder::RequireAtLeast(const Dim& actual, const Dim& least, std::string_view subject) {
  Require(actual, Requirement::Relation::kAtLeast, least, subject);
}

Value* Builder::Constant(Tensor tensor) {
  return Add(
      ir::Constant{tensor.dtype(), tensor.shape(), [kept = std::move(tensor)] { return kept; }},
      {});
}

Value* Builder::Scalar(double value, DType dtype) {
  if (dtype == DType::kFloat16 || dtype == DType::kBFloat16) return Cast(Scalar(value), dtype);
  Tensor tensor(dtype, {});
  VisitType(dtype, [&]<typename T>(T) { *tensor.data<T>() = ConvertElement<T>(value); });
  return Constant(std::move(tensor));
}

Value* Builder::Fill(const Shape& shape, double value, DType dtype) {
  return Expand(Scalar(value, dtype), shape);
}

Value* Builder::Extents(std::vector<Dim> elements, DType dtype) {
  const Ints shape = {std::ssize(elements)};
  return Add(ir::Extents{dtype, shape, std::move(elements)}, {});
}

std::vector<Dim> Builder::ReadExtents(Value* x, bool non_negative) {
  if (!IsIndex(x->dtype)) x = Cast(x, DType::kInt64);
  if (auto tracked = TrackedExtents(x)) return *tracked;
  const int64_t count = Volume(x->shape).value();
  Check(count <= kMaxTrackedExtents, "a shape has {} entries; the limit is {}", count,
        kMaxTrackedExtents);
  AddNode(ir::ReadExtents{graph_.symbols->count(), non_negative}, {x});
  std::vector<Dim> extents;
  extents.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    extents.push_back(
        graph_.symbols->New(Format("n{}", graph_.symbols->count()), kTypicalCount, non_negative));
  }
  return extents;
}

Value* Builder::Apply(Function function, std::vector<Value*> operands) {
  int rank = 0;
  for (const Value* operand : operands) rank = std::max(rank, operand->rank());
  for (Value*& operand : operands) operand = WithRank(operand, rank);
  return Add(Elementwise{function}, std::move(operands));
}

Value* Builder::Cast(Value* x, DType to) { return x->dtype == to ? x : Add(ir::Cast{to}, {x}); }

Value* Builder::Reshape(Value* x, Shape shape) {
  if (x->From<ir::Reshape>() != nullptr) x = x->Operand(0);
  return x->shape == shape ? x : Add(ir::Reshape{std::move(shape)}, {x});
}

Value* Builder::Unsqueeze(Value* x, int axis) {
  Shape shape = x->shape;
  shape.insert(shape.begin() + NormalizeAxis(axis, x->rank() + 1), 1);
  return Reshape(x, std::move(shape));
}

Value* Builder::Squeeze(Value* x, int axis) {
  axis = NormalizeAxis(axis, x->rank());
  if (x->shape[axis] != 1) RequireEqual(x->shape[axis], 1, Format("the extent of axis {}", axis));
  Shape shape = x->shape;
  shape.erase(shape.begin() + axis);
  return Reshape(x, std::move(shape));
}

Value* Builder::WithRank(Value* x, int rank) {
  Check(rank >= x->rank(), "a tensor of {} axes does not broadcast to {}", x->rank(), rank);
  if (rank == x->rank()) return x;
  Shape shape = x->shape;
  shape.insert(shape.begin(), rank - x->rank(), 1);
  return Reshape(x, std::move(shape));
}

Value* Builder::Transpose(Value* x, Axes order) {
  for (int& axis : order) axis = NormalizeAxis(axis, x->rank());
  const Axes identity = Identity(x->rank());
  Check(std::ranges::is_permutation(order, identity),
        "the order of axes is not a permutation of {}", x->rank());
  if (const auto* earlier = x->From<ir::Transpose>()) {
    order = Permute(earlier->order, order);
    x = x->Operand(0);
  }
  return order == identity ? x : Add(ir::Transpose{std::move(order)}, {x});
}

Value* Builder::MoveAxis(Value* x, int from, int to) {
  from = NormalizeAxis(from, x->rank());
  Axes order = Identity(x->rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + NormalizeAxis(to, x->rank()), from);
  return Transpose(x, std::move(order));
}

Value* Builder::Slice(Value* x, int axis, Dim start, Dim count, int64_t step) {
  axis = NormalizeAxis(axis, x->rank());
  if (start == 0 && step == 1 && count == x->shape[axis]) return x;
  return Add(ir::Slice{axis, std::move(start), std::move(count), step}, {x});
}

Value* Builder::Expand(Value* x, Shape shape) {
  x = WithRank(x, static_cast<int>(shape.size()));
  return x->shape == shape ? x : Add(ir::Expand{std::move(shape)}, {x});
}

Value* Builder::Concat(std::vector<Value*> parts, int axis) {
  Check(!parts.empty(), "there is nothing to concatenate");
  axis = NormalizeAxis(axis, parts[0]->rank());
  return parts.size() == 1 ? parts[0] : Add(ir::Concat{axis}, std::move(parts));
}

Value* Builder::Gather(Value* x, Value* indices, int axis) {
  return Add(ir::Gather{NormalizeAxis(axis, x->rank())}, {x, indices});
}

Value* Builder::PadAxis(Value* x, int axis, const Dim& before, const Dim& after) {
  if (before == 0 && after == 0) return x;
  axis = NormalizeAxis(axis, x->rank());
  Pad pad{Shape(x->rank(), 0), Shape(x->rank(), 0)};
  pad.before[axis] = before;
  pad.after[axis] = after;
  return Add(std::move(pad), {x});
}

Value* Builder::MatMul(Value* a, Value* b) {
  Check(a->rank() > 0 && b->rank() > 0, "a scalar cannot be an operand of matmul");
  if (b->rank() == 1) return Squeeze(MatMul(a, Unsqueeze(b, 1)), -1);
  if (a->rank() == 1) return Squeeze(MatMul(Unsqueeze(a, 0), b), -2);
  if (b->rank() == 2) return Add(ir::MatMul{}, {a, b});
  const int rank = std::max(a->rank(), b->rank());
  return Add(ir::MatMul{}, {WithRank(a, rank), WithRank(b, rank)});
}

Value* Builder::Reduce(ir::Reduce::Kind kind, Value* x, Axes axes, bool keep_axes) {
  if (axes.empty()) return x;
  for (int& axis : axes) axis = NormalizeAxis(axis, x->rank());
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  Value* result = Add(ir::Reduce{kind, axes}, {x});
  if (!keep_axes) {
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) result = Squeeze(result, *axis);
  }
  return result;
}

}  // namespace skiff::ir
