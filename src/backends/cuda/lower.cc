// Decides which nodes CUDA takes, and lowers what gpu/lower.h leaves to the device.
#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>

#include "backends/cuda/epilogue.h"
#include "backends/cuda/gemm.h"
#include "backends/cuda/kernels/points.h"
#include "backends/cuda/kernels/regions.h"
#include "backends/cuda/loop.h"
#include "backends/cuda/movement.h"
#include "backends/cuda/reductions.h"
#include "backends/cuda/sort.h"
#include "backends/gpu/launch.h"

namespace skiff::cuda {
namespace {

// ---- Sampling at points

SamplePointsArgs::Level LevelOf(std::span<const Operand> operands) {
  const auto points_of = [](const Operand& x) {
    SamplePointsArgs::Points points = {static_cast<const float*>(x.data)};
    std::ranges::copy(x.strides, points.strides);
    return points;
  };
  const Operand& images = operands[0];
  SamplePointsArgs::Level level = {AsImage(images.WithoutAxis(1)),
                                   static_cast<int>(images.strides[1]),
                                   static_cast<int>(operands[1].shape[3]),
                                   points_of(operands[1]),
                                   points_of(operands[2]),
                                   points_of(operands[3])};
  if (images.shape[1] > 1 && !IsAligned(images, {images.strides[1]}))
    level.images.cells_aligned = false;
  return level;
}

Step Lower(const ir::SamplePoints&, const ir::Node& node, const Compiler&) {
  static_assert(SamplePointsArgs::kMostLevels == ir::SamplePoints::kMostLevels);
  constexpr size_t kStep = ir::SamplePoints::kOperandsOfLevel;
  return {[levels = node.arity / kStep](Call& call) {
    const Operand& out = call.out[0];
    SamplePointsArgs args = {.rows = static_cast<int>(out.size() / out.shape[3]),
                             .channels = static_cast<int>(out.shape[3]),
                             .queries = Divisor(out.shape[1]),
                             .groups = Divisor(out.shape[2])};
    for (size_t i = 0; i < levels; ++i) {
      args.levels[i] = LevelOf(std::span(call.in).subspan(i * kStep, kStep));
      args.points += args.levels[i].points;
    }
    WithEpilogue(call, {}, {out.shape, 3}, out, [&](const EpilogueArgs& fused) {
      args.epilogue = fused;
      Launch(call.queue, args);
    });
  }};
}

// ---- Detection

Step Lower(const ir::Nms& op, const ir::Node&, const Compiler&) {
  return {[op](Call& call) {
    const Sizes& shape = call.in[1].shape;
    const auto limit = [](int64_t value) {
      return value < 0 || value > INT_MAX ? INT_MAX : static_cast<int>(value);
    };
    // With no classes, every count is 0.
    if (shape[1] == 0) return RunCopy(call, {nullptr, DType::kInt64, {1}, {0}}, call.out[2]);
    const auto capacity = static_cast<int64_t>(std::bit_ceil<uint64_t>(shape[2]));
    const auto per_class = [&] {
      return static_cast<int*>(call.Scratch(DType::kInt32, {shape[0], shape[1]}).data);
    };
    const auto floats = [&](const Operand& x) {
      return static_cast<const float*>(x.half() ? Densified(call, x, DType::kFloat32).data
                                                : x.data);
    };
    Launch(call.queue, NmsArgs{
                           .boxes = floats(call.in[0]),
                           .scores = floats(call.in[1]),
                           .images = static_cast<int>(shape[0]),
                           .classes = static_cast<int>(shape[1]),
                           .count = static_cast<int>(shape[2]),
                           .background = limit(op.background),
                           .candidates = limit(op.candidates),
                           .keep = limit(op.keep),
                           .score_threshold = op.score_threshold,
                           .overlap_threshold = op.overlap_threshold,
                           .eta = op.eta,
                           .extra = op.normalized ? 0.0F : 1.0F,
                           .key_capacity = static_cast<int>(capacity),
                           .keys = static_cast<uint64_t*>(
                               call.Scratch(DType::kInt64, {shape[0], shape[1], capacity}).data),
                           .survivors = per_class(),
                           .chosen = per_class(),
                           .bound = static_cast<int>(call.out[0].shape[0]),
                           .rows = static_cast<float*>(call.out[0].data),
                           .indices = static_cast<int*>(call.out[1].data),
                           .counts = static_cast<int*>(call.out[2].data),
                       });
  }};
}

Step Lower(const ir::RegionPool& op, const ir::Node&, const Compiler&) {
  static_assert(static_cast<int>(RegionPoolArgs::Kind::kAlignCentred) ==
                static_cast<int>(ir::RegionPool::Kind::kAlignCentred));
  return {[op](Call& call) {
    const Operand& images = call.in[0];
    const Operand& owners = call.in[2];
    const Operand& out = call.out[0];
    WithEpilogue(call, {}, {out.shape, 3}, out, [&](const EpilogueArgs& fused) {
      Launch(call.queue,
             RegionPoolArgs{
                 .kind = static_cast<RegionPoolArgs::Kind>(op.kind),
                 .in = AsImage(images),
                 .images = static_cast<int>(images.shape[0]),
                 .channels = static_cast<int>(images.shape[3]),
                 .boxes = *AsMatrix(call.in[1], 1),
                 .image_of_box = {owners.data, owners.dtype, {static_cast<int>(owners.strides[0])}},
                 .regions = static_cast<int>(out.shape[0]),
                 .height = Divisor(op.height),
                 .width = Divisor(op.width),
                 .scale = op.scale,
                 .samples = static_cast<int>(std::max<int64_t>(op.samples, 0)),
                 .epilogue = fused,
                 .sink = call.sink,
             });
    });
  }};
}

// ---- What the kernels cover

template <typename Op>
concept HasStep = requires(const Op& op, const ir::Node& node, const Compiler& compiler) {
  Lower(op, node, compiler);
};

bool Covers(const ir::Conv& op, const ir::Node&) {
  // The kernels keep a tap's coordinates in 15 bits, and a cell's in 30.
  const auto is_small = [&](size_t axis) {
    const ir::Window& window = op.window;
    return std::max(window.size[axis], window.dilation[axis]) < 1 << 15 &&
           window.size[axis] * window.dilation[axis] < 1 << 15 && window.stride[axis] < 1 << 15 &&
           std::abs(window.pad_before[axis].Typical()) < 1 << 15;
  };
  return is_small(0) && is_small(op.window.size.size() - 1);
}

// Polygons have more than four coordinates, and are left to the CPU.
bool Covers(const ir::Nms&, const ir::Node& node) { return node.output()->shape[1] == 2 + 4; }

bool Covers(const ir::RegionPool& op, const ir::Node&) {
  // A kernel cannot be interrupted, so a model that asks for absurdly many samples is left to the
  // CPU, which obeys the time limit.
  return op.samples <= 64;
}

template <typename Op>
bool Covers(const Op&, const ir::Node& node) {
  return HasStep<Op> || gpu::HasSharedLowering(node);
}

Step LowerOnDevice(const ir::Node& node, const Compiler& compiler) {
  if (NestedOf(node.op) != nullptr) return LowerLoop(node, compiler);
  return std::visit(
      [&]<typename Op>(const Op& op) -> Step {
        if constexpr (HasStep<Op>) return Lower(op, node, compiler);
        Fail("the GPU has no kernel for {}", Op::kName);
      },
      node.op);
}

}  // namespace

bool CanLower(const ir::Node& node) {
  return gpu::IsWithinLimits(node) &&
         std::visit([&](const auto& op) { return Covers(op, node); }, node.op);
}

Step Lower(const runtime::Operation& operation, const Compiler& compiler) {
  constexpr gpu::Abilities kAbilities = {.maps_any_function = true,
                                         .normalizes_with_epilogue = true};
  return gpu::StepOf<Call, Step>(gpu::Describe(operation, kAbilities),
                                 [&] { return LowerOnDevice(*operation.node, compiler); });
}

Step LowerJointly(std::span<const runtime::Operation> operations, const Compiler& compiler) {
  std::vector<std::tuple<Step, int, int>> steps;
  for (const runtime::Operation& operation : operations)
    steps.emplace_back(Lower(operation, compiler), operation.inputs.size(),
                       operation.outputs.size());
  return {[steps](Call& call) {
    const std::vector<Operand> inputs = std::move(call.in);
    const std::vector<Operand> outputs = std::move(call.out);
    JointLaunches joint;
    call.joint = &joint;
    auto input = inputs.begin();
    auto output = outputs.begin();
    for (const auto& [step, input_count, output_count] : steps) {
      call.in.assign(input, input + input_count);
      call.out.assign(output, output + output_count);
      input += input_count;
      output += output_count;
      if (std::ranges::any_of(call.out, [](const Operand& out) { return out.size() > 0; }))
        step.launch(call);
    }
    call.joint = nullptr;
    Launch(call.queue, joint.maps);
    Launch(call.queue, joint.loops, call.sink.fault);
  }};
}

}  // namespace skiff::cuda
