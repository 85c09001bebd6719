// Decides which nodes OpenCL takes, and lowers the simpler ones to steps.
#include "backends/opencl/lower.h"

#include <array>
#include <concepts>
#include <utility>

#include "backends/gpu/formulas.h"
#include "backends/gpu/rearrangements.h"
#include "backends/gpu/storage_types.h"
#include "backends/opencl/elementwise.h"
#include "backends/opencl/layers.h"
#include "backends/opencl/reductions.h"
#include "base/dtype.h"

namespace skiff::opencl {
namespace {

using gpu::Sampling;

void CopyInput(Call& call) { RunCopy(call, call.in[0], call.out[0]); }

bool IsMap(const ir::Node& node) {
  const auto* op = node.As<ir::Elementwise>();
  return op != nullptr && IsFusable(op->function.fn) && node.output()->dtype == DType::kFloat32;
}

Step Lower(const ir::Elementwise& op, const ir::Node& node, const Compiler&) {
  if (IsMap(node)) {
    return {[map = *gpu::AsMap(op, node)](Call& call) {
      RunMap(call, call.in[map.source], map.epilogue, call.out[0]);
    }};
  }
  return {[op, arity = node.arity](Call& call) {
    RunFunction(call, op.function, std::span(call.in).first(arity), call.out[0]);
  }};
}

Step Lower(const ir::Cast&, const ir::Node&, const Compiler&) { return {CopyInput}; }

Step Lower(const ir::Iota&, const ir::Node&, const Compiler&) {
  return {[](Call& call) { RunIota(call, call.out[0]); }};
}

Step Lower(const ir::Extents& op, const ir::Node&, const Compiler&) {
  return {[op](Call& call) {
    RunCopy(call, call.Table(DType::kInt64, op.shape, call.bind(op.elements).data()), call.out[0]);
  }};
}

Step Lower(const ir::DepthToSpace& op, const ir::Node&, const Compiler&) {
  return {[op](Call& call) {
    const auto [from, to] = gpu::AsCopy(op, call.in[0], call.out[0]);
    RunCopy(call, from, to);
  }};
}

Step Lower(const ir::Pad& op, const ir::Node& node, const Compiler& compiler) {
  Tensor value(node.output()->dtype, {});
  VisitType(value.dtype(), [&]<typename T>(T) { *value.data<T>() = ConvertElement<T>(op.value); });
  return {[op, constant = Operand{compiler.constants.Add(value), value.dtype()}](Call& call) {
    RunPad(call, call.in[0], call.bind(op.before), op.mode, constant, call.out[0]);
  }};
}

Step Lower(const ir::Gather& op, const ir::Node&, const Compiler&) {
  return {[axis = op.axis](Call& call) {
    const Operand& out = call.out[0];
    const auto [starts, indices] = gpu::AlignedForGather(axis, call.in[0], call.in[1]);
    call.Run({Kernel::kGather}, out.size(),
             GatherArgs{SpaceOf(out.shape, std::array{out, starts, indices}),
                        static_cast<int>(call.in[0].shape[axis]),
                        static_cast<int>(call.in[0].strides[axis]), call.Sink()});
  }};
}

void RunSample(Call& call, const gpu::Sampler& sampler) {
  const Operand& out = sampler.out;
  if (sampler.IsMeanOfAll()) return RunReduce(call, ir::Reduce::Kind::kMean, 1, 3, sampler.in, out);
  const std::vector<int32_t> words = sampler.Table();
  const Address table = AddressOf(call.Table(DType::kInt32, {std::ssize(words)}, words.data()));
  const auto word = [&](size_t index) {
    return Address{table.space, static_cast<unsigned>(table.offset + index * sizeof(int32_t))};
  };
  const size_t starts = sampler.StartsInTable();
  const AxisTable y = {DivisorOf(out.shape[1]), word(starts), word(0)};
  const AxisTable x = {DivisorOf(out.shape[2]), word(starts + sampler.y.starts.size()),
                       word(2 * sampler.y.taps.size())};
  const Image in = AsImage(InQuads(call, sampler.in, sampler.in.dtype));
  const Quads quads = QuadsOf(out.size() / out.shape[3], out.shape[3]);
  WithEpilogue(call, {}, {out.shape, 3}, out, [&](const EpilogueArgs& fused) {
    call.Run({Kernel::kSample}, CeilDiv(quads.count, 4),
             SampleArgs{in, y, x, sampler.max, sampler.average, quads, fused.out});
  });
}

template <Sampling Op>
Step Lower(const Op& op, const ir::Node&, const Compiler&) {
  return {[op](Call& call) {
    RunSample(call, gpu::SamplerOf(op, call.in[0], call.out[0], call.bind));
  }};
}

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

template <typename Op, typename... Ops>
concept OneOf = (std::same_as<Op, Ops> || ...);

template <typename Op>
bool Covers(const Op& op, const ir::Node& node) {
  const bool on_floats = !node.inputs.empty() && node.inputs[0]->dtype == DType::kFloat32;
  if constexpr (OneOf<Op, ir::Elementwise>) {
    return gpu::HasFormula(op.function.fn, on_floats);
  } else if constexpr (OneOf<Op, ir::DepthToSpace>) {
    return 2 * op.block.size() + 2 <= kMaxAxes;
  } else if constexpr (OneOf<Op, ir::TopK>) {
    // The kernel's time grows with k, and for the best elements with the line's length.
    return on_floats && (op.k == 1 || (op.k.is_constant() && op.k.value() <= 512 &&
                                       node.inputs[0]->shape[op.axis].Typical() <= 1 << 15));
  } else if constexpr (Sampling<Op> || OneOf<Op, ir::Conv>) {
    return on_floats && (node.output()->rank() == 3 || node.output()->rank() == 4);
  } else if constexpr (OneOf<Op, ir::MatMul, ir::Attention, ir::Reduce, ir::Softmax,
                             ir::LayerNorm>) {
    return on_floats;
  } else {
    return HasStep<Op> || runtime::IsMovement(node);
  }
}

Step LowerPrimitive(const ir::Node& node, const Compiler& compiler) {
  return std::visit(
      [&]<typename Op>(const Op& op) -> Step {
        if constexpr (HasStep<Op>) return Lower(op, node, compiler);
        Fail("OpenCL has no kernel for {}", Op::kName);
      },
      node.op);
}

}  // namespace

bool CanLower(const ir::Node& node) {
  return gpu::IsStorable(node) &&
         std::visit([&](const auto& op) { return Covers(op, node); }, node.op);
}

Step Lower(const runtime::Operation& operation, const Compiler& compiler) {
  if (operation.is_copy) return {CopyInput};
  const ir::Node& node = *operation.node;
  Step step = LowerPrimitive(node, compiler);
  if (node.epilogue.empty() || IsMap(node) || gpu::IsGemm(operation)) return step;
  return {[record = step.record, shape = node.shape_before_epilogue,
           epilogue = gpu::EpilogueOf(node)](Call& call) {
    const Operand out = std::exchange(call.out[0], call.Scratch(DType::kFloat32, call.bind(shape)));
    record(call);
    RunMap(call, call.out[0], epilogue, out);
  }};
}

}  // namespace skiff::opencl
