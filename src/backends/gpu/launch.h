// Turns descriptors into steps, for either GPU. A device's namespace has the functions that launch
// its kernels, which take its Call first: RunCopy, RunMap, RunFunction, RunIota, RunExtents,
// RunPad, RunGather, RunSample, RunReduce and RunSoftmax.
#pragma once

#include <functional>
#include <utility>
#include <variant>

#include "backends/gpu/lower.h"
#include "backends/gpu/rearrangements.h"

namespace skiff::gpu {

template <typename Call, typename Op>
void LaunchShared(Call& call, const Op& op) {
  const Operand& out = call.out[0];
  if constexpr (std::same_as<Op, CopyOp>) {
    RunCopy(call, call.in[0], out);
  } else if constexpr (std::same_as<Op, ElementwiseMap>) {
    RunMap(call, call.in[op.source], op.epilogue, out);
  } else if constexpr (std::same_as<Op, FunctionOp>) {
    RunFunction(call, op.function, std::span(call.in).first(op.arity), out);
  } else if constexpr (std::same_as<Op, ir::Iota>) {
    RunIota(call, out);
  } else if constexpr (std::same_as<Op, ir::Extents>) {
    RunExtents(call, call.bind(op.elements), out);
  } else if constexpr (std::same_as<Op, ir::DepthToSpace>) {
    const auto [from, to] = AsCopy(op, call.in[0], out);
    RunCopy(call, from, to);
  } else if constexpr (std::same_as<Op, ir::Pad>) {
    RunPad(call, call.in[0], call.bind(op.before), op.mode, op.value, out);
  } else if constexpr (std::same_as<Op, ir::Gather>) {
    const Operand& in = call.in[0];
    const auto [starts, indices] = AlignedForGather(op.axis, in, call.in[1]);
    RunGather(call, starts, {in.shape[op.axis], in.strides[op.axis]}, indices, out);
  } else if constexpr (Sampling<Op>) {
    const Sampler sampler = SamplerOf(op, call.in[0], out, call.bind);
    sampler.IsMeanOfAll() ? RunReduce(call, ir::Reduce::Kind::kMean, 1, 3, sampler.in, sampler.out)
                          : RunSample(call, sampler);
  } else if constexpr (std::same_as<Op, ir::Reduce>) {
    if (op.axes.empty()) return RunCopy(call, call.in[0], out);
    const auto [from, to] = WithReducedAxesTogether(op, call.in[0], out);
    RunReduce(call, op.kind, op.axes[0], op.axes[0] + static_cast<int>(op.axes.size()), from, to);
  } else {
    static_assert(std::same_as<Op, ir::Softmax>);
    RunSoftmax(call, op.axis, call.in[0], out);
  }
}

// Returns the step for a descriptor. `lower_on_device` gives that of a DeviceOp.
template <typename Call, typename Step>
Step StepOf(const Descriptor& descriptor, const std::function<Step()>& lower_on_device) {
  Step step = std::visit(
      [&]<typename Op>(const Op& op) -> Step {
        if constexpr (std::same_as<Op, DeviceOp>) {
          return lower_on_device();
        } else {
          return {[op](Call& call) { LaunchShared(call, op); }};
        }
      },
      descriptor.op);
  if (descriptor.trailing.empty()) return step;
  step.launch = [launch = std::move(step.launch), shape = descriptor.partial_shape,
                 epilogue = descriptor.trailing](Call& call) {
    const Operand out = std::exchange(call.out[0], call.Scratch(DType::kFloat32, call.bind(shape)));
    launch(call);
    RunMap(call, call.out[0], epilogue, out);
  };
  return step;
}

}  // namespace skiff::gpu
