// Decides which buffers can hold halves or int8 without losing range or exact values.
#include "backends/gpu/storage_types.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include "base/dtype.h"
#include "ir/depthwise.h"
#include "ir/graph.h"
#include "ir/quantization.h"
#include "reference/evaluate.h"

namespace skiff::gpu {
namespace {

using ir::Fn;

// This many int8 make a vector of 16 bytes.
constexpr int64_t kInt8Vector = 16;

bool Applies(const runtime::Operation& operation, Fn fn) {
  return std::ranges::any_of(ElementwiseOpsOf(*operation.node),
                             [&](const ir::EpilogueOp& op) { return op.function.fn == fn; });
}

bool IsDepthwise(const ir::Node& node) {
  const auto* conv = node.As<ir::Conv>();
  return conv != nullptr && node.inputs[1]->is_constant && ir::IsDepthwise(*conv, node);
}

// Marks the layers of a quantised model that floats must simulate. Their operands are exact only in
// float32, and their sums may await a scale, and so have any size.
std::vector<bool> FindSimulatedLayers(const runtime::Layout& layout, const Formats& formats) {
  std::vector<bool> is_rounded(
      layout.storages.size());  // Ranges other than int8's take kRoundEven.
  std::vector<bool> simulated;
  for (const runtime::Operation& operation : layout.operations) {
    const ir::Node& node = *operation.node;
    const bool rounds = Applies(operation, Fn::kRoundEven);
    const bool reads_rounded = std::ranges::any_of(
        operation.inputs, [&](const runtime::View& view) { return is_rounded[view.storage]; });
    for (const runtime::View& output : operation.outputs) {
      if (rounds || (reads_rounded && !IsGemm(operation))) is_rounded[output.storage] = true;
    }
    if (!IsGemm(operation)) {
      simulated.push_back(false);
    } else if (ir::Int8LayerOf(node)) {
      simulated.push_back(!formats.int8 || (!IsDepthwise(node) && !IntegerTypeOf(node)));
    } else {
      simulated.push_back(rounds || reads_rounded || ir::Int8ScaleOf(node.inputs[0]) >= 1);
    }
  }
  return simulated;
}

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
  return Applies(operation, Fn::kFloor) || Applies(operation, Fn::kCeil) ||
         Applies(operation, Fn::kRoundEven);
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

// Marks the buffers from which such an input is computed, back to the nearest GEMMs, and all that
// the operations in float32 read.
std::vector<bool> FindPreciseStorages(const runtime::Layout& layout, const Formats& formats) {
  std::vector<bool> precise(layout.storages.size());
  for (const runtime::Operation& operation : std::views::reverse(layout.operations)) {
    const bool passes_on = std::ranges::any_of(
        operation.outputs, [&](const runtime::View& view) { return precise[view.storage]; });
    for (size_t i = IsGemm(operation) ? operation.node->arity : 0; i < operation.inputs.size();
         ++i) {
      if (passes_on || ChoosesElements(operation, i)) precise[operation.inputs[i].storage] = true;
    }
  }
  const std::vector<DType> floats = ChooseFloatTypes(layout, formats);
  for (size_t i = 0; i < floats.size(); ++i) {
    for (const runtime::View& input : layout.operations[i].inputs) {
      if (floats[i] == DType::kFloat32) precise[input.storage] = true;
    }
  }
  return precise;
}

// ---- Quantised tensors

// Whether the operation's kernels can take an input that has a scale.
bool ReadsScaled(const runtime::Operation& operation, int input) {
  const ir::Node& node = *operation.node;
  if (operation.is_copy || input >= node.arity) return true;
  if (node.As<ir::Conv>() != nullptr || node.As<ir::MatMul>() != nullptr)
    return input == 0 && node.inputs[1]->is_constant;
  return ir::OnlyMovesElements(node) || node.As<ir::Elementwise>() != nullptr ||
         node.As<ir::Pool>() != nullptr || node.As<ir::AdaptivePool>() != nullptr ||
         node.As<ir::Resize>() != nullptr || node.As<ir::Reduce>() != nullptr ||
         node.As<ir::LayerNorm>() != nullptr;
}

// Returns the scale of each buffer whose elements are all int8 multiples of one, or else 0.
std::vector<float> FindScales(const runtime::Layout& layout) {
  std::vector<std::optional<float>> found(layout.storages.size());
  for (const runtime::Operation& operation : layout.operations) {
    const ir::Epilogue ops = ElementwiseOpsOf(*operation.node);
    float scale = 0;
    if (operation.is_copy || ir::OnlyMovesElements(*operation.node)) {
      scale = found[operation.inputs[0].storage].value_or(0);
    } else if (!ops.empty() && ops.back().function.fn == Fn::kQuantize) {
      scale = ops.back().function.beta;
    }
    for (const runtime::View& output : operation.outputs)
      found[output.storage] = found[output.storage].value_or(scale) == scale ? scale : 0;
  }
  std::vector<float> scales(found.size());
  // A scale's inverse must be a normal number too.
  for (size_t i = 0; i < scales.size(); ++i)
    scales[i] = found[i] > 1e-30F && found[i] < 1e30F ? *found[i] : 0;
  return scales;
}

// Gives a quantised buffer the type that its readers multiply, so that they need not copy it.
void StoreIntegers(const runtime::Layout& layout, std::vector<StorageType>& types) {
  struct Readers {
    bool refuse = false;
    bool want_floats = false;
    bool want_integers = false;
    bool want_halves = false;
  };
  std::vector<Readers> all(types.size());
  for (const runtime::Operation& operation : layout.operations) {
    for (int i = 0; i < std::ssize(operation.inputs); ++i) {
      Readers& readers = all[operation.inputs[i].storage];
      readers.refuse |= !ReadsScaled(operation, i);
      if (i > 0 || !IsGemm(operation) || IsDepthwise(*operation.node)) continue;
      const std::optional<DType> wanted = IntegerTypeOf(*operation.node);
      (wanted ? readers.want_integers : readers.want_floats) = true;
      readers.want_halves |= wanted == DType::kFloat16;
    }
  }
  const std::vector<float> scales = FindScales(layout);
  for (size_t i = 0; i < types.size(); ++i) {
    const runtime::Storage& storage = layout.storages[i];
    const Readers& readers = all[i];
    if (scales[i] == 0 || storage.kind != runtime::Storage::Kind::kArena || storage.rank() == 0 ||
        readers.refuse || (readers.want_floats && !readers.want_integers)) {
      continue;
    }
    const ir::Dim& width = storage.shape.back();
    const bool fits = width.is_constant() && width.value() % kInt8Vector == 0;
    const bool is_int8 = !readers.want_halves && (fits || readers.want_integers);
    types[i] = {is_int8 ? DType::kInt8 : DType::kFloat16, scales[i]};
  }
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

std::optional<DType> IntegerTypeOf(const ir::Node& node) {
  if (!ir::Int8LayerOf(node) || IsDepthwise(node)) return {};
  const ir::Shape& weights = node.inputs[1]->shape;
  const auto* conv = node.As<ir::Conv>();
  const int64_t filters = weights[conv != nullptr ? 0 : 1].value();
  // The epilogue reads the filters' scales in vectors of 8, and longer sums could overflow int32.
  if ((conv != nullptr && conv->groups > 1 && filters / conv->groups % 8 != 0) ||
      ir::Volume(weights).value() / filters >= 1 << 17) {
    return {};
  }
  const int64_t channels = weights[conv != nullptr ? 1 : 0].value();
  return channels % kInt8Vector == 0 ? DType::kInt8 : DType::kFloat16;
}

std::vector<DType> ChooseFloatTypes(const runtime::Layout& layout, const Formats& formats) {
  std::vector<DType> types(layout.operations.size(), formats.floats);
  const std::vector<bool> ranks = FindRankingOperations(layout);
  const std::vector<bool> simulated = FindSimulatedLayers(layout, formats);
  for (size_t i = 0; i < types.size(); ++i) {
    if (ranks[i] || simulated[i]) types[i] = DType::kFloat32;
  }
  return types;
}

bool FitsHalves(const Tensor& weights) {
  // Magnitudes are ordered as their bits are, with NaN above infinity.
  uint32_t bits = 0;
  for (const float weight : std::span(weights.data<float>(), weights.size()))
    bits = std::max(bits, std::bit_cast<uint32_t>(std::abs(weight)));
  const auto largest = std::bit_cast<float>(bits);
  return largest == 0 || (largest >= 0x1p-14F && largest <= 65504);
}

std::vector<StorageType> ChooseStorageTypes(const runtime::Layout& layout, const Formats& formats) {
  using Kind = runtime::Storage::Kind;
  std::vector<StorageType> types;
  types.reserve(layout.storages.size());
  for (const runtime::Storage& storage : layout.storages) types.push_back({storage.dtype});
  if (formats.int8) StoreIntegers(layout, types);
  if (formats.floats != DType::kFloat16) return types;
  // Quantised values count as halves, if they lie in their range.
  const auto is_half = [&](const runtime::View& view) {
    const auto [dtype, scale] = types[view.storage];
    return scale != 0 ? scale < 256 : dtype == DType::kFloat16;
  };

  // The first pass goes backwards, and makes a half of every buffer that leads to a GEMM.
  const std::vector<bool> precise = FindPreciseStorages(layout, formats);
  for (const runtime::Operation& operation : std::views::reverse(layout.operations)) {
    const bool leads = IsGemm(operation) || std::ranges::any_of(operation.outputs, is_half);
    for (const runtime::View& input : operation.inputs) {
      if (leads && types[input.storage].dtype == DType::kFloat32 && !precise[input.storage] &&
          layout.storages[input.storage].kind == Kind::kArena)
        types[input.storage] = {DType::kFloat16};
    }
  }

  // The second goes forwards until nothing changes. One writer that needs floats turns its buffer
  // back into floats, and that spreads to the buffers downstream.
  std::vector<bool> may_give_halves;
  may_give_halves.reserve(layout.operations.size());
  const std::vector<bool> simulated = FindSimulatedLayers(layout, formats);
  for (size_t i = 0; i < simulated.size(); ++i)
    may_give_halves.push_back(!simulated[i] && MayGiveHalves(layout.operations[i]));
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
        if (gives_halves || !is_half(output) || types[output.storage].scale != 0) continue;
        types[output.storage] = {DType::kFloat32};
        changed = true;
      }
    }
  }
  return types;
}

}  // namespace skiff::gpu
