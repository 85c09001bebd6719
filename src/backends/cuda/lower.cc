// Decides which nodes CUDA takes, and lowers the simpler ones to steps.
#include <algorithm>
#include <bit>
#include <concepts>
#include <tuple>
#include <utility>

#include "backends/cuda/epilogue.h"
#include "backends/cuda/gemm.h"
#include "backends/cuda/kernels/points.h"
#include "backends/cuda/kernels/regions.h"
#include "backends/cuda/loop.h"
#include "backends/cuda/reductions.h"
#include "backends/cuda/sort.h"
#include "backends/gpu/formulas.h"
#include "backends/gpu/rearrangements.h"
#include "backends/gpu/storage_types.h"

namespace skiff::cuda {
namespace {

using ir::Fn;

// ---- Elementwise

Step Lower(const ir::Elementwise& op, const ir::Node& node, const Compiler&) {
  if (const auto map = gpu::AsMap(op, node)) {
    return {[map](Call& call) { RunMap(call, call.in[map->source], map->epilogue, call.out[0]); }};
  }
  return {[op, arity = node.arity](Call& call) {
    RunFunction(call, op.function, std::span(call.in).first(arity), call.out[0]);
  }};
}

Step Lower(const ir::Cast&, const ir::Node&, const Compiler&) {
  return {[](Call& call) { RunCopy(call, call.in[0], call.out[0]); }};
}

Step Lower(const ir::Iota&, const ir::Node&, const Compiler&) {
  return {[](Call& call) {
    RunCopy(call, {nullptr, DType::kInt64, call.out[0].shape, {1}}, call.out[0]);
  }};
}

Step Lower(const ir::Extents& op, const ir::Node&, const Compiler&) {
  return {[op](Call& call) {
    RunCopy(call, Dense(call.Table(call.bind(op.elements)), DType::kInt64, op.shape), call.out[0]);
  }};
}

// ---- Moving elements

Step Lower(const ir::DepthToSpace& op, const ir::Node&, const Compiler&) {
  return {[op](Call& call) {
    const auto [from, to] = gpu::AsCopy(op, call.in[0], call.out[0]);
    RunCopy(call, from, to);
  }};
}

Step Lower(const ir::Pad& op, const ir::Node&, const Compiler&) {
  static_assert(static_cast<int>(PadArgs::Mode::kCircular) ==
                static_cast<int>(ir::Pad::Mode::kCircular));
  return {[op](Call& call) {
    const Operand& in = call.in[0];
    const Operand& out = call.out[0];
    PadArgs args = {
        {static_cast<int>(out.size()), out.rank()}, {in.data, in.dtype}, {out.data, out.dtype}};
    for (int i = 0; i < out.rank(); ++i) {
      const int axis = out.rank() - 1 - i;
      args.space.extents[i] = Divisor(out.shape[axis]);
      args.in.strides[i] = static_cast<int>(in.strides[axis]);
      args.out.strides[i] = static_cast<int>(out.strides[axis]);
      args.before[i] = static_cast<int>(call.bind(op.before[axis]));
      args.extents[i] = static_cast<int>(in.shape[axis]);
    }
    args.mode = static_cast<PadArgs::Mode>(op.mode);
    args.value = op.value;
    Launch(call.queue, args);
  }};
}

Step Lower(const ir::Gather& op, const ir::Node&, const Compiler&) {
  return {[axis = op.axis](Call& call) {
    const Operand& out = call.out[0];
    const auto [in, indices] = gpu::AlignedForGather(axis, call.in[0], call.in[1]);
    GatherArgs args;
    args.space = Place(out.shape, {{in, args.in}, {indices, args.indices}, {out, args.out}});
    args.extent = static_cast<int>(call.in[0].shape[axis]);
    args.stride = static_cast<int>(call.in[0].strides[axis]);
    args.sink = call.sink;
    const int vector = 16 / static_cast<int>(SizeOf(out.dtype));
    args.vectors = args.indices.strides[0] == 0 && args.stride % vector == 0 &&
                   WidenToVectors(args.space, args.in, args.out);
    if (args.vectors) args.stride /= vector;
    Launch(call.queue, args);
  }};
}

// ---- Pools and resizes

using gpu::Sampling;

// Lists a repetition as a part of a concatenation, and returns true, if the strides allow that.
bool TryAsPart(Call& call, const Operand& in, const Operand& out) {
  const std::optional<Matrix> from = AsMatrix(in, 3);
  const std::optional<Matrix> to = AsMatrix(out, 3);
  if (call.joint == nullptr || !from || !to) return false;
  const Map map = {*from,
                   static_cast<int>(out.size() / out.shape[3]),
                   static_cast<int>(out.shape[3]),
                   {.out = *to}};
  call.joint->maps.push_back({map, Divisor(out.shape[2]), Divisor(out.shape[1] / in.shape[1]),
                              Divisor(out.shape[2] / in.shape[2])});
  return true;
}

void RunSample(Call& call, const gpu::Sampler& sampler) {
  if (sampler.IsMeanOfAll())
    return RunReduce(call, ir::Reduce::Kind::kMean, 1, 3, sampler.in, sampler.out);
  if (const auto copy = sampler.AsRepetition()) {
    if (!TryAsPart(call, sampler.in, sampler.out)) RunCopy(call, copy->first, copy->second);
    return;
  }
  const void* table = call.Table(sampler.Table());
  const Operand& out = sampler.out;
  const auto* taps = static_cast<const int2*>(table);
  const int* starts = static_cast<const int*>(table) + sampler.StartsInTable();
  WithEpilogue(call, {}, {out.shape, 3}, out, [&](const EpilogueArgs& fused) {
    Launch(call.queue, Sample{AsImage(sampler.in),
                              {starts, taps, Divisor(out.shape[1])},
                              {starts + sampler.y.starts.size(), taps + sampler.y.taps.size(),
                               Divisor(out.shape[2])},
                              static_cast<int>(out.size() / out.shape[3]),
                              static_cast<int>(out.shape[3]),
                              sampler.max,
                              sampler.average,
                              fused});
  });
}

template <Sampling Op>
Step Lower(const Op& op, const ir::Node&, const Compiler&) {
  return {[op](Call& call) {
    RunSample(call, gpu::SamplerOf(op, call.in[0], call.out[0], call.bind));
  }};
}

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

template <typename Op, typename... Ops>
concept OneOf = (std::same_as<Op, Ops> || ...);

bool Covers(const ir::Elementwise& op, const ir::Node& node) {
  return gpu::HasFormula(op.function.fn, node.inputs[0]->dtype == DType::kFloat32);
}

bool Covers(const ir::Conv& op, const ir::Node& node) {
  // The kernels keep a tap's coordinates in 15 bits, and a cell's in 30.
  const auto is_small = [&](size_t axis) {
    const ir::Window& window = op.window;
    return std::max(window.size[axis], window.dilation[axis]) < 1 << 15 &&
           window.size[axis] * window.dilation[axis] < 1 << 15 && window.stride[axis] < 1 << 15 &&
           std::abs(window.pad_before[axis].Typical()) < 1 << 15;
  };
  const size_t rank = op.window.size.size();
  return node.output()->dtype == DType::kFloat32 && (rank == 1 || rank == 2) && is_small(0) &&
         is_small(rank - 1);
}

bool Covers(const ir::DepthToSpace& op, const ir::Node&) {
  return 2 * op.block.size() + 2 <= kMaxAxes;
}

// Polygons have more than four coordinates, and are left to the CPU.
bool Covers(const ir::Nms&, const ir::Node& node) { return node.output()->shape[1] == 2 + 4; }

bool Covers(const ir::RegionPool& op, const ir::Node& node) {
  // A kernel cannot be interrupted, so a model that asks for absurdly many samples is left to the
  // CPU, which obeys the time limit.
  return node.output()->dtype == DType::kFloat32 && op.samples <= 64;
}

template <typename Op>
bool Covers(const Op&, const ir::Node& node) {
  const bool on_floats = !node.inputs.empty() && node.inputs[0]->dtype == DType::kFloat32;
  if constexpr (Sampling<Op>) {
    return on_floats && (node.output()->rank() == 3 || node.output()->rank() == 4);
  } else if constexpr (OneOf<Op, ir::MatMul, ir::Softmax, ir::LayerNorm>) {
    return on_floats;
  } else {
    return HasStep<Op> || runtime::IsMovement(node);
  }
}

// Wraps a step whose kernel has no epilogue, so that a map runs the node's epilogue after it.
Step FollowedByEpilogue(const Step& step, const ir::Node& node) {
  return {[launch = step.launch, shape = node.shape_before_epilogue,
           epilogue = EpilogueOf(node)](Call& call) {
    const Operand out = std::exchange(call.out[0], call.Scratch(DType::kFloat32, call.bind(shape)));
    launch(call);
    RunMap(call, call.out[0], epilogue, out);
  }};
}

bool RunsOwnEpilogue(const ir::Node& node) {
  if (const auto* op = node.As<ir::Elementwise>()) return op->function.fn != Fn::kSelect;
  return node.As<ir::Conv>() != nullptr || node.As<ir::MatMul>() != nullptr ||
         node.As<ir::Attention>() != nullptr || node.As<ir::LayerNorm>() != nullptr;
}

}  // namespace

bool CanLower(const ir::Node& node) {
  return gpu::IsStorable(node) &&
         std::visit([&](const auto& op) { return Covers(op, node); }, node.op);
}

Step Lower(const runtime::Operation& operation, const Compiler& compiler) {
  if (operation.is_copy) return {[](Call& call) { RunCopy(call, call.in[0], call.out[0]); }};
  const ir::Node& node = *operation.node;
  if (NestedOf(node.op) != nullptr) return LowerLoop(node, compiler);
  Step step = std::visit(
      [&]<typename Op>(const Op& op) -> Step {
        if constexpr (HasStep<Op>) {
          return Lower(op, node, compiler);
        } else {
          Fail("the GPU has no kernel for {}", Op::kName);
        }
      },
      node.op);
  return node.epilogue.empty() || RunsOwnEpilogue(node) ? step : FollowedByEpilogue(step, node);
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
