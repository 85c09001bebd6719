#include "ir/tracked_extents.h"

#include <algorithm>
#include <cstdlib>

#include "base/dtype.h"

namespace skiff::ir {
namespace {

using Elements = std::vector<Dim>;

// Larger numbers are data, whose arithmetic may wrap around.
constexpr int64_t kLargestTracked = INT32_MAX;

bool IsTrackable(const Type& type) {
  return IsIndex(type.dtype) && IsConstant(type.shape) &&
         Volume(type.shape).value() <= kMaxTrackedExtents;
}

bool AreModest(const Elements& elements) {
  return std::ranges::all_of(elements, [](const Dim& element) {
    return !element.is_constant() ||
           (element.value() >= -kLargestTracked && element.value() <= kLargestTracked);
  });
}

// Gives nothing for a function that no Dim can express, which then stays a node of the graph.
std::optional<Dim> Compute(Fn fn, const Dim& a, const Dim& b) {
  if (fn == Fn::kAdd) return a + b;
  if (fn == Fn::kSub) return a - b;
  if (fn == Fn::kMul) return a * b;
  if (fn == Fn::kMax) return Max(a, b);
  if (fn == Fn::kMin) return Min(a, b);
  if (b == 0) return {};
  if (fn == Fn::kDiv && b.IsNonNegative()) return TruncDiv(a, b);
  if (fn == Fn::kFloorDiv) return FloorDiv(a, b);
  if (fn == Fn::kMod) return a - FloorDiv(a, b) * b;
  return {};
}

std::optional<Elements> Fold(const Op& op, const std::vector<Elements>& in, const Type& result) {
  if (std::holds_alternative<Reshape>(op) || std::holds_alternative<Cast>(op)) return in[0];
  if (result.rank() > 1) return {};
  const int64_t count = Volume(result.shape).value();
  const auto broadcast = [](const Elements& from, int64_t i) {
    return from[from.size() == 1 ? 0 : i];
  };
  Elements out;
  if (std::holds_alternative<Concat>(op)) {
    for (const Elements& part : in) out.insert(out.end(), part.begin(), part.end());
  } else if (std::holds_alternative<Expand>(op)) {
    for (int64_t i = 0; i < count; ++i) out.push_back(broadcast(in[0], i));
  } else if (const auto* slice = std::get_if<Slice>(&op);
             slice != nullptr && slice->start.is_constant()) {
    for (int64_t i = 0; i < count; ++i)
      out.push_back(in[0][slice->start.value() + i * slice->step]);
  } else if (std::holds_alternative<Gather>(op) && std::ssize(in[1]) == count &&
             IsConstant(in[1])) {
    for (int64_t index : ToInts(in[1])) {
      if (index < 0 || index >= std::ssize(in[0])) return {};
      out.push_back(in[0][index]);
    }
  } else if (const auto* reduce = std::get_if<Reduce>(&op);
             reduce != nullptr && reduce->kind == Reduce::Kind::kProduct) {
    out.push_back(Volume(in[0]));
  } else if (const auto* elementwise = std::get_if<Elementwise>(&op);
             elementwise != nullptr && in.size() == 2) {
    for (int64_t i = 0; i < count; ++i) {
      const auto element =
          Compute(elementwise->function.fn, broadcast(in[0], i), broadcast(in[1], i));
      if (!element) return {};
      out.push_back(*element);
    }
  } else {
    return {};
  }
  return out;
}

}  // namespace

std::optional<std::vector<Dim>> TrackedExtents(const Value* x) {
  if (const auto* extents = x->From<Extents>()) return extents->elements;
  const auto* constant = x->From<Constant>();
  if (constant == nullptr || !IsTrackable(*x)) return {};
  const Tensor tensor = constant->load();
  if (x->dtype == DType::kInt64)
    return Elements(tensor.data<int64_t>(), tensor.data<int64_t>() + tensor.size());
  return Elements(tensor.data<int32_t>(), tensor.data<int32_t>() + tensor.size());
}

std::optional<Extents> FoldExtents(const Op& op, std::span<Value* const> inputs,
                                   std::span<const Type> results) {
  if (inputs.empty() || results.size() != 1 || !IsTrackable(results[0])) return {};
  if (std::holds_alternative<Gather>(op) && inputs[0]->rank() != 1) return {};
  std::vector<Elements> operands;
  for (const Value* input : inputs) {
    if (!IsTrackable(*input)) return {};
    auto elements = TrackedExtents(input);
    if (!elements || !AreModest(*elements)) return {};
    operands.push_back(std::move(*elements));
  }
  auto elements = Fold(op, operands, results[0]);
  if (!elements || !AreModest(*elements)) return {};
  return Extents{results[0].dtype, ToInts(results[0].shape), std::move(*elements)};
}

}  // namespace skiff::ir
