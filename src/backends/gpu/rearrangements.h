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

// From the first to the second.
OperandPair AsCopy(const ir::DepthToSpace& op, const Operand& in, const Operand& out);
// The start of each gathered line and its index, both of the result's rank.
OperandPair AlignedForGather(int axis, const Operand& in, Operand indices);
// The input and the result, with the reduced axes moved next to the first of them.
OperandPair WithReducedAxesTogether(const ir::Reduce& op, Operand in, Operand out);
// Gives a product's operands the same batch axes, unless `b` is one matrix for all of `a`. Returns
// how many matrices `b` then has.
int64_t BroadcastBatches(Operand& a, Operand& b);

template <typename Op>
concept Sampling = std::same_as<Op, ir::Pool> || std::same_as<Op, ir::AdaptivePool> ||
                   std::same_as<Op, ir::Resize>;

// A pool or a resize, between images of rank 4.
struct Sampler {
  Operand in;
  Operand out;
  reference::AxisTaps y;
  reference::AxisTaps x;
  bool max = false;

  // Whether each image becomes one cell, which is its mean.
  bool IsMeanOfAll() const;
  // As a copy, if each cell is just repeated, as nearest-neighbour upsampling mostly does.
  std::optional<OperandPair> AsRepetition() const;
  // Both axes' taps, as index and weight, and then both axes' starts.
  std::vector<int32_t> Table() const;
  size_t StartsInTable() const { return 2 * (y.taps.size() + x.taps.size()); }
};

inline bool TakesMaximum(const ir::Pool& op) { return op.kind == ir::Pool::Kind::kMax; }
inline bool TakesMaximum(const ir::AdaptivePool& op) { return op.max; }
inline bool TakesMaximum(const ir::Resize&) { return false; }

// The images have one or two spatial axes.
template <Sampling Op>
Sampler SamplerOf(const Op& op, const Operand& in, const Operand& out, const ir::Bindings& bind) {
  const auto taps = [&](int axis) {
    return reference::TapsOf(op, axis, in.shape[axis + 1], out.shape[axis + 1], bind);
  };
  if (in.rank() == 4) return {in, out, taps(0), taps(1), TakesMaximum(op)};
  return {in.WithAxisAt(1), out.WithAxisAt(1), {{{0, 1}}, {0, 1}}, taps(0), TakesMaximum(op)};
}

}  // namespace skiff::gpu
