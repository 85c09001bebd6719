// Primitives restated on strided operands, so that a GPU needs few kernels for them.
#pragma once

#include <concepts>
#include <optional>
#include <utility>
#include <vector>

#include "backends/gpu/operand.h"
#include "reference/sampling.h"

namespace skiff::gpu {

using OperandPair = std::pair<Operand, Operand>;

// Returns the source and the destination of a strided copy that does the DepthToSpace.
OperandPair AsCopy(const ir::DepthToSpace& op, const Operand& in, const Operand& out);
// Returns two views of the result's rank: where the gathered axis starts for each element of the
// result, and the index to take along it.
OperandPair AlignedForGather(int axis, const Operand& in, Operand indices);
// Returns the input and the result, with the reduced axes moved next to the first of them.
OperandPair WithReducedAxesTogether(const ir::Reduce& op, Operand in, Operand out);
// Gives a GEMM's operands the same batch axes, unless `b` is one matrix for all of `a`. Returns how
// many matrices `b` then has.
int64_t BroadcastBatches(Operand& a, Operand& b);

template <typename Op>
concept Sampling = std::same_as<Op, ir::Pool> || std::same_as<Op, ir::AdaptivePool> ||
                   std::same_as<Op, ir::Resize>;

// A pool or a resize between images of rank 4. Each output cell is the weighted sum, the average or
// the maximum of the input cells ("taps") that `y` and `x` list for it.
struct Sampler {
  Operand in;
  Operand out;
  reference::AxisTaps y;
  reference::AxisTaps x;
  bool max = false;
  bool average = false;

  // Whether each image becomes one cell, which is its mean.
  bool IsMeanOfAll() const;
  // Returns the source and the destination of an equivalent copy if each cell is just repeated, as
  // in most nearest-neighbour upsampling.
  std::optional<OperandPair> AsRepetition() const;
  // Returns the table that the kernels read: the taps of y and of x, each an index and a weight,
  // and then the starts of y and of x. An average has its cell's divisor in place of each weight.
  std::vector<int32_t> Table() const;
  size_t StartsInTable() const { return 2 * (y.taps.size() + x.taps.size()); }
};

// The images must have one or two spatial axes.
template <Sampling Op>
Sampler SamplerOf(const Op& op, const Operand& in, const Operand& out, const ir::Bindings& bind) {
  const auto taps = [&](int axis) {
    return reference::TapsOf(op, axis, in.shape[axis + 1], out.shape[axis + 1], bind);
  };
  const bool max = reference::BlendingOf(op) == reference::Blending::kMaximum;
  const bool average = reference::BlendingOf(op) == reference::Blending::kAverage;
  if (in.rank() == 4) return {in, out, taps(0), taps(1), max, average};
  return {in.WithAxisAt(1), out.WithAxisAt(1), {{{0, 1}}, {0, 1}}, taps(0), max, average};
}

}  // namespace skiff::gpu
