#include "import/folding.h"

#include <algorithm>

#include "base/check.h"
#include "base/limits.h"

namespace skiff::import {
namespace {

// Work is counted in elements that are read or written. The fixed allowance covers masks and
// tables. Dequantising and packing a weight take a fifth of the allowance for each of its elements.
constexpr double kAlwaysAllowed = 1 << 29;
constexpr double kAllowedForEachWeight = 256;

double Cells(const ir::Value& value) { return CountCells(ir::ToInts(value.shape)); }

// Returns a node's work beyond reading its operands and writing its results.
double InnerWork(const ir::Node& node) {
  const ir::Value& result = *node.output();
  if (node.As<ir::MatMul>() != nullptr) return Cells(result) * node.inputs[0]->shape.back().value();
  if (node.As<ir::Inverse>() != nullptr) return Cells(result) * result.shape.back().value();
  if (node.As<ir::Conv>() != nullptr)
    return Cells(result) * Cells(*node.inputs[1]) /
           std::max<int64_t>(result.shape.back().value(), 1);
  const auto* pool = node.As<ir::Pool>();
  if (pool == nullptr && node.As<ir::AdaptivePool>() == nullptr && node.As<ir::Resize>() == nullptr)
    return 0;
  // Pools and resizes go through one axis after another, so an intermediate image may have the
  // larger of the input's and the output's extent on every axis.
  double work = pool != nullptr ? std::ranges::max(pool->window.size) : 1;
  for (int axis = 0; axis < result.rank(); ++axis)
    work *= std::max(result.shape[axis].value(), node.inputs[0]->shape[axis].value());
  return work;
}

double WorkAtLoad(const ir::Node& node) {
  if (!node.is_constant()) {
    const bool packs = node.As<ir::Conv>() != nullptr || node.As<ir::MatMul>() != nullptr;
    return packs && node.inputs[1]->is_constant ? Cells(*node.inputs[1]) : 0;
  }
  double work = InnerWork(node);
  for (const auto& output : node.outputs) work += Cells(*output);
  // Slices and gathers read only the elements that they return.
  if (node.As<ir::Slice>() == nullptr && node.As<ir::Gather>() == nullptr) {
    for (const ir::Value* input : node.inputs) work += Cells(*input);
  }
  return work;
}

}  // namespace

FoldingBudget::FoldingBudget(const formats::Program& program) : limit_(kAlwaysAllowed) {
  for (const formats::Variable& variable : program.variables) {
    if (variable.weight) limit_ += kAllowedForEachWeight * Volume(variable.weight->shape);
  }
}

void FoldingBudget::Spend(std::span<const std::unique_ptr<ir::Node>> nodes) {
  for (const auto& node : nodes) spent_ += WorkAtLoad(*node);
  Check(spent_ <= limit_,
        "the model's constants take {:.3g} steps to compute; the limit for its weights is {:.3g}",
        spent_, limit_);
}

}  // namespace skiff::import
