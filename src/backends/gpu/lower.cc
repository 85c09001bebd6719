// Decides which nodes a GPU can take, and describes their work.
#include "backends/gpu/lower.h"

#include <concepts>

#include "backends/gpu/formulas.h"
#include "backends/gpu/rearrangements.h"
#include "backends/gpu/storage_types.h"

namespace skiff::gpu {
namespace {

using Work = decltype(Descriptor::op);

template <typename Op, typename... Ops>
concept OneOf = (std::same_as<Op, Ops> || ...);

template <typename Op>
bool IsWithinLimits(const Op& op, const ir::Node& node) {
  const bool on_floats = !node.inputs.empty() && node.inputs[0]->dtype == DType::kFloat32;
  if constexpr (OneOf<Op, ir::Elementwise>) {
    return HasFormula(op.function.fn, on_floats);
  } else if constexpr (OneOf<Op, ir::DepthToSpace>) {
    return 2 * op.block.size() + 2 <= ir::kMaxRank;
  } else if constexpr (Sampling<Op> || OneOf<Op, ir::Conv>) {
    return on_floats && (node.output()->rank() == 3 || node.output()->rank() == 4);
  } else {
    return on_floats ||
           !OneOf<Op, ir::MatMul, ir::Attention, ir::Softmax, ir::LayerNorm, ir::RegionPool>;
  }
}

Work WorkOf(const ir::Node& node, const Abilities& abilities) {
  return std::visit(
      [&]<typename Op>(const Op& op) -> Work {
        if constexpr (OneOf<Op, ir::Elementwise>) {
          const auto map = abilities.maps_any_function || IsFusable(op.function.fn)
                               ? AsMap(op, node)
                               : std::nullopt;
          return map ? Work(*map) : FunctionOp{op.function, node.arity};
        } else if constexpr (OneOf<Op, ir::Cast>) {
          return CopyOp{};
        } else if constexpr (std::constructible_from<Work, std::in_place_type_t<Op>, Op>) {
          return Work(std::in_place_type<Op>, op);
        } else {
          return DeviceOp{};
        }
      },
      node.op);
}

}  // namespace

bool IsWithinLimits(const ir::Node& node) {
  return IsStorable(node) &&
         std::visit([&](const auto& op) { return IsWithinLimits(op, node); }, node.op);
}

bool HasSharedLowering(const ir::Node& node) {
  return runtime::IsMovement(node) || node.As<ir::Elementwise>() != nullptr ||
         !std::holds_alternative<DeviceOp>(WorkOf(node, {}));
}

Descriptor Describe(const runtime::Operation& operation, const Abilities& abilities) {
  if (operation.is_copy) return {CopyOp{}};
  const ir::Node& node = *operation.node;
  const Work work = WorkOf(node, abilities);
  if (std::holds_alternative<ElementwiseMap>(work) || IsGemm(operation) ||
      (abilities.normalizes_with_epilogue && node.As<ir::LayerNorm>() != nullptr)) {
    return {work};
  }
  return {work, EpilogueOf(node), node.shape_before_epilogue};
}

}  // namespace skiff::gpu
