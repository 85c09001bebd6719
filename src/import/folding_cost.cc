#include "import/folding_cost.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_set>
#include <vector>

#include "base/limits.h"

namespace skiff::import {
namespace {

// These are the steps for one call of the maths library, and for one access that misses the cache.
constexpr double kCallSteps = 16;
constexpr double kMissSteps = 8;

double StepsOf(ir::Fn fn, DType dtype) {
  using enum ir::Fn;
  constexpr std::array kArithmetic = {
      kAbs, kAdd, kAnd, kCeil, kClamp,    kDiv,       kEqual,  kFloor, kLess, kLessEqual,
      kMax, kMin, kMul, kOr,   kQuantize, kRoundEven, kSelect, kSub,   kXor};
  if (std::ranges::count(kArithmetic, fn) > 0) return 0;
  if (fn == kGammaQ || fn == kPolygamma) return kCallSteps * kCallSteps;  // They sum a series.
  if (fn != kMod && fn != kFloorDiv) return kCallSteps;
  // A remainder of floats takes a step for each power of two between its operands.
  return dtype == DType::kFloat64 ? 1024 : dtype == DType::kFloat32 ? 128 : kCallSteps;
}

double Extent(const ir::Value* value, int axis) {
  return static_cast<double>(std::max<int64_t>(value->shape[axis].value(), 1));
}
double LastExtent(const ir::Value* value) { return Extent(value, value->rank() - 1); }

// Pools and resizes go through one axis after another, so an intermediate image may have the larger
// of the input's and the output's extent on every axis.
double SamplingSteps(const ir::Node& node, double taps) {
  const ir::Value* result = node.output();
  double cells = 1;
  for (int axis = 0; axis < result->rank(); ++axis)
    cells *= std::max(Extent(result, axis), Extent(node.inputs[0], axis));
  return cells * (taps + kMissSteps) * (result->rank() - 2);
}

template <typename... Primitives>
bool IsAny(const ir::Node& node) {
  return (... || (node.As<Primitives>() != nullptr));
}

// Returns a node's work beyond reading its operands and writing its results.
double InnerSteps(const ir::Node& node) {
  using namespace ir;  // NOLINT(google-build-using-namespace): the primitives' names.
  const double results = Cells(*node.output());
  if (IsAny<Constant, Extents, Iota, Cast, Reshape, Slice, Expand, Concat>(node)) return 0;
  if (const auto* op = node.As<Elementwise>())
    return results * StepsOf(op->function.fn, node.output()->dtype);
  if (IsAny<Transpose, DepthToSpace>(node)) return results * kMissSteps / 2;
  if (IsAny<Pad>(node)) return results * 2 * node.output()->rank();
  if (IsAny<Gather>(node)) return results * kMissSteps;
  if (IsAny<Scatter>(node)) return Cells(*node.inputs[2]) * kMissSteps;

  const Value* x = node.inputs.empty() ? node.output() : node.inputs[0];
  if (IsAny<Reduce>(node)) return Cells(*x) + results * kMissSteps;
  if (IsAny<Scan, LayerNorm>(node)) return results * kMissSteps;
  if (IsAny<Softmax>(node)) return results * (kCallSteps + 3 * kMissSteps);
  if (const auto* op = node.As<TopK>())
    return Cells(*x) * kMissSteps * std::log2(1 + Extent(node.output(), op->axis));
  if (IsAny<Search>(node)) return results * kMissSteps * std::log2(1 + LastExtent(x));
  if (const auto* op = node.As<Fourier>())
    return (Cells(*x) + results) * kCallSteps * std::log2(2.0 + op->size.value());
  if (IsAny<MatMul>(node))
    return results * LastExtent(x) + results / LastExtent(node.output()) * kCallSteps;
  if (IsAny<Inverse>(node)) return results * (2 * LastExtent(x) + kCallSteps);
  if (const auto* op = node.As<Conv>()) {
    // Each cell of the result gathers a patch, and multiplies it by all the filters.
    const double patch = skiff::Volume(op->window.size) * (LastExtent(x) + 2 * x->rank());
    return results / LastExtent(node.output()) * (Cells(*node.inputs[1]) + patch + kCallSteps);
  }
  if (const auto* op = node.As<Pool>())
    return SamplingSteps(node, std::ranges::max(op->window.size));
  if (IsAny<AdaptivePool, Resize>(node)) return SamplingSteps(node, 4);
  // Any other primitive is taken to cost as much as a series for each element.
  return std::max(Cells(*x), results) * kCallSteps * kCallSteps;
}

}  // namespace

double Cells(const ir::Value& constant) {
  return static_cast<double>(CountCells(ir::ToInts(constant.shape)));
}

double StepsOf(const ir::Node& node) {
  if (node.As<ir::Reshape>() != nullptr) return 1;  // It shares its operand's elements.
  double steps = InnerSteps(node);
  for (const auto& output : node.outputs)
    steps += Cells(*output) * std::max<size_t>(SizeOf(output->dtype) / 2, 1);
  // Slices and gathers read only the elements that they return.
  if (!IsAny<ir::Slice, ir::Gather>(node)) {
    for (const ir::Value* input : node.inputs) steps += Cells(*input);
  }
  return steps;
}

EvaluationCost CostToEvaluate(const ir::Value* constant) {
  EvaluationCost cost;
  std::unordered_set<const ir::Node*> seen;
  for (std::vector<const ir::Value*> pending = {constant}; !pending.empty();) {
    const ir::Value* value = pending.back();
    pending.pop_back();
    if (value->evaluated.defined() || !seen.insert(value->producer).second) continue;
    ++cost.nodes;
    cost.steps += StepsOf(*value->producer);
    pending.insert(pending.end(), value->producer->inputs.begin(), value->producer->inputs.end());
  }
  return cost;
}

}  // namespace skiff::import
