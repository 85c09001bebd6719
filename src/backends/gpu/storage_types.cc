// Decides which buffers can hold halves without losing range or exact values.
#include "backends/gpu/storage_types.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include "base/dtype.h"
#include "ir/graph.h"
#include "reference/evaluate.h"

namespace skiff::gpu {
namespace {

using ir::Fn;

bool IsHalfSafe(const ir::Function& function) { return TraitsOf(function.fn).half_safe; }

// Whether a constant could take a result out of the range of a half, as a mask's -1e9 does.
bool IsLargeConstant(const ir::Value* value) {
  constexpr float kLarge = 1e3;
  if (!value->is_constant || value->dtype != DType::kFloat32) return false;
  const Tensor tensor = reference::Evaluate(value);
  return std::ranges::any_of(std::span(tensor.data<float>(), tensor.size()),
                             [](float x) { return std::abs(x) > kLarge; });
}

// Whether the results fit in halves, provided that the inputs from FirstInputThatSetsRange on do.
bool MayGiveHalves(const runtime::Operation& operation) {
  const ir::Node& node = *operation.node;
  if (operation.is_copy) return true;
  if (node.As<ir::Scan>() != nullptr || node.As<ir::Nms>() != nullptr ||
      node.As<ir::Scatter>() != nullptr || node.As<ir::BestClass>() != nullptr ||
      NestedOf(node.op) != nullptr)
    return false;
  if (const auto* reduce = node.As<ir::Reduce>()) {
    if (reduce->kind == ir::Reduce::Kind::kSum || reduce->kind == ir::Reduce::Kind::kProduct)
      return false;
  }
  const auto* elementwise = node.As<ir::Elementwise>();
  if (elementwise != nullptr) {
    const bool squares = elementwise->function.fn == Fn::kMul && node.inputs[0] == node.inputs[1];
    if (squares || !IsHalfSafe(elementwise->function)) return false;
  }
  return std::ranges::all_of(node.epilogue, IsHalfSafe, &ir::EpilogueOp::function) &&
         std::ranges::none_of(
             node.inputs | std::views::drop(elementwise != nullptr ? 0 : node.arity),
             IsLargeConstant);
}

// A result may be a half only if the inputs from this one on are halves or constants. A GEMM or a
// LayerNorm gives halves whatever its own operands are, so only its epilogue's operands count.
size_t FirstInputThatSetsRange(const runtime::Operation& operation) {
  const bool normalizes = !operation.is_copy && operation.node->As<ir::LayerNorm>() != nullptr;
  return IsGemm(operation) || normalizes ? operation.node->arity : 0;
}

// Whether the input becomes an index or a rank, so that a small error can pick another element. A
// loop may do that with any of its inputs.
bool ChoosesElements(const runtime::Operation& operation, size_t input) {
  const ir::Node& node = *operation.node;
  if (operation.is_copy) return false;
  if (node.As<ir::TopK>() != nullptr || node.As<ir::Nms>() != nullptr) return true;
  if (NestedOf(node.op) != nullptr) return true;
  if (node.As<ir::RegionPool>() != nullptr) return input == 1;
  if (node.As<ir::SamplePoints>() != nullptr)
    return input % ir::SamplePoints::kOperandsOfLevel != 0;
  if (const auto* cast = node.As<ir::Cast>()) return IsIndex(cast->to);
  return std::ranges::any_of(ElementwiseOpsOf(node), [](const ir::EpilogueOp& op) {
    const Fn fn = op.function.fn;
    return fn == Fn::kFloor || fn == Fn::kCeil || fn == Fn::kRoundEven || fn == Fn::kQuantize;
  });
}

// Marks the buffers from which such an input is computed, back to the nearest GEMMs, and all that
// the ranking operations read.
std::vector<bool> FindPreciseStorages(const runtime::Layout& layout) {
  std::vector<bool> precise(layout.storages.size());
  for (const runtime::Operation& operation : std::views::reverse(layout.operations)) {
    const bool passes_on = std::ranges::any_of(
        operation.outputs, [&](const runtime::View& view) { return precise[view.storage]; });
    for (size_t i = IsGemm(operation) ? operation.node->arity : 0; i < operation.inputs.size();
         ++i) {
      if (passes_on || ChoosesElements(operation, i)) precise[operation.inputs[i].storage] = true;
    }
  }
  const std::vector<bool> ranks = FindRankingOperations(layout);
  for (size_t i = 0; i < ranks.size(); ++i) {
    for (const runtime::View& input : layout.operations[i].inputs) {
      if (ranks[i]) precise[input.storage] = true;
    }
  }
  return precise;
}

}  // namespace

bool IsGemm(const runtime::Operation& operation) {
  const ir::Node& node = *operation.node;
  return !operation.is_copy &&
         (node.As<ir::Conv>() != nullptr || node.As<ir::MatMul>() != nullptr ||
          node.As<ir::Attention>() != nullptr);
}

bool IsStorable(const ir::Node& node) {
  const auto is_storable = [](const auto& value) {
    return value->dtype == DType::kFloat32 || IsIndex(value->dtype) || SizeOf(value->dtype) == 1;
  };
  return std::ranges::all_of(node.inputs, is_storable) &&
         std::ranges::all_of(node.outputs, is_storable);
}

bool IsQuantized(const runtime::Layout& layout) {
  const auto rounds = [](const runtime::Operation& operation) {
    return std::ranges::any_of(ElementwiseOpsOf(*operation.node), [](const ir::EpilogueOp& op) {
      return op.function.fn == Fn::kRoundEven || op.function.fn == Fn::kQuantize;
    });
  };
  const auto end = layout.operations.end();
  return std::any_of(std::ranges::find_if(layout.operations, rounds), end, IsGemm);
}

std::vector<bool> FindRankingOperations(const runtime::Layout& layout) {
  std::vector<bool> is_attended(layout.storages.size());
  std::vector<bool> is_ranked(layout.storages.size());
  std::vector<bool> ranks(layout.operations.size());
  for (size_t i = ranks.size(); i-- > 0;) {
    const runtime::Operation& operation = layout.operations[i];
    const auto gives = [&](const std::vector<bool>& marks) {
      return std::ranges::any_of(operation.outputs,
                                 [&](const runtime::View& view) { return marks[view.storage]; });
    };
    const bool attends = operation.node->As<ir::Attention>() != nullptr || gives(is_attended);
    const auto* top = operation.node->As<ir::TopK>();
    ranks[i] = (attends && top != nullptr && top->k != 1) || gives(is_ranked);
    for (const runtime::View& input : operation.inputs) {
      if (attends) is_attended[input.storage] = true;
      if (ranks[i]) is_ranked[input.storage] = true;
    }
  }
  return ranks;
}

bool FitsHalves(const Tensor& weights) {
  // Magnitudes are ordered as their bits are, with NaN above infinity.
  uint32_t bits = 0;
  for (const float weight : std::span(weights.data<float>(), weights.size()))
    bits = std::max(bits, std::bit_cast<uint32_t>(std::abs(weight)));
  const auto largest = std::bit_cast<float>(bits);
  return largest == 0 || (largest >= 0x1p-14F && largest <= 65504);
}

std::vector<DType> ChooseStorageTypes(const runtime::Layout& layout, bool half) {
  using Kind = runtime::Storage::Kind;
  std::vector<DType> types;
  types.reserve(layout.storages.size());
  for (const runtime::Storage& storage : layout.storages) types.push_back(storage.dtype);
  if (!half) return types;

  // The first pass goes backwards, and makes a half of every buffer that leads to a GEMM.
  const std::vector<bool> precise = FindPreciseStorages(layout);
  for (const runtime::Operation& operation : std::views::reverse(layout.operations)) {
    const bool leads =
        IsGemm(operation) || std::ranges::any_of(operation.outputs, [&](const runtime::View& v) {
          return types[v.storage] == DType::kFloat16;
        });
    for (const runtime::View& input : operation.inputs) {
      if (leads && input.dtype == DType::kFloat32 && !precise[input.storage] &&
          layout.storages[input.storage].kind == Kind::kArena)
        types[input.storage] = DType::kFloat16;
    }
  }

  // The second goes forwards until nothing changes. One writer that needs floats turns its buffer
  // back into floats, and that spreads to the buffers downstream.
  std::vector<bool> may_give_halves;
  may_give_halves.reserve(layout.operations.size());
  for (const runtime::Operation& operation : layout.operations)
    may_give_halves.push_back(MayGiveHalves(operation));
  const auto is_half = [&](const runtime::View& view) {
    return types[view.storage] == DType::kFloat16;
  };
  const auto is_constant = [&](const runtime::View& view) {
    return layout.storages[view.storage].kind == Kind::kConstant;
  };
  for (bool changed = true; changed;) {
    changed = false;
    for (size_t i = 0; i < layout.operations.size(); ++i) {
      const runtime::Operation& operation = layout.operations[i];
      const auto range_setters =
          std::span(operation.inputs).subspan(FirstInputThatSetsRange(operation));
      const bool gives_halves =
          may_give_halves[i] &&
          (FirstInputThatSetsRange(operation) > 0 || std::ranges::any_of(range_setters, is_half)) &&
          std::ranges::all_of(range_setters,
                              [&](const runtime::View& v) { return is_half(v) || is_constant(v); });
      for (const runtime::View& output : operation.outputs) {
        if (gives_halves || !is_half(output)) continue;
        types[output.storage] = DType::kFloat32;
        changed = true;
      }
    }
  }
  return types;
}

}  // namespace skiff::gpu
