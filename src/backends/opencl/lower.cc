// Decides which nodes OpenCL takes, and lowers what gpu/lower.h leaves to the device.
#include "backends/opencl/lower.h"

#include <algorithm>

#include "backends/gpu/launch.h"
#include "backends/opencl/elementwise.h"
#include "backends/opencl/layers.h"
#include "backends/opencl/reductions.h"

namespace skiff::opencl {
namespace {

Step Lower(const ir::SamplePoints&, const ir::Node& node, const Compiler&) {
  static_assert(kMostLevels == ir::SamplePoints::kMostLevels);
  constexpr int kStep = ir::SamplePoints::kOperandsOfLevel;
  return {[levels = node.arity / kStep](Call& call) {
    const Operand& out = call.out[0];
    SamplePointsArgs args = {static_cast<int>(out.size()), {}, ArrayOf(out, out.strides), levels};
    std::ranges::transform(out.shape, args.extents, DivisorOf);
    auto operand = call.in.begin();
    for (PointsLevel& level : std::span(args.levels, levels)) {
      level.height = static_cast<int>(operand[0].shape[2]);
      level.width = static_cast<int>(operand[0].shape[3]);
      level.points = static_cast<int>(operand[1].shape[3]);
      for (Array& array : level.arrays) {
        array = ArrayOf(*operand, operand->strides);
        ++operand;
      }
    }
    call.Run({Kernel::kSamplePoints}, out.size(), args);
  }};
}

// ---- What the kernels cover

template <typename Op>
concept HasStep = requires(const Op& op, const ir::Node& node, const Compiler& compiler) {
  Lower(op, node, compiler);
};

// The kernel's time grows with k, and for the best elements with the line's length.
bool Covers(const ir::TopK& op, const ir::Node& node) {
  return node.inputs[0]->dtype == DType::kFloat32 &&
         (op.k == 1 || (op.k.is_constant() && op.k.value() <= 512 &&
                        node.inputs[0]->shape[op.axis].Typical() <= 1 << 15));
}

bool Covers(const ir::Reduce&, const ir::Node& node) {
  return node.inputs[0]->dtype == DType::kFloat32;
}

template <typename Op>
bool Covers(const Op&, const ir::Node& node) {
  return HasStep<Op> || gpu::HasSharedLowering(node);
}

Step LowerOnDevice(const ir::Node& node, const Compiler& compiler) {
  return std::visit(
      [&]<typename Op>(const Op& op) -> Step {
        if constexpr (HasStep<Op>) return Lower(op, node, compiler);
        Fail("OpenCL has no kernel for {}", Op::kName);
      },
      node.op);
}

}  // namespace

bool CanLower(const ir::Node& node) {
  return gpu::IsWithinLimits(node) &&
         std::visit([&](const auto& op) { return Covers(op, node); }, node.op);
}

Step Lower(const runtime::Operation& operation, const Compiler& compiler) {
  return gpu::StepOf<Call, Step>(gpu::Describe(operation, {}),
                                 [&] { return LowerOnDevice(*operation.node, compiler); });
}

}  // namespace skiff::opencl
