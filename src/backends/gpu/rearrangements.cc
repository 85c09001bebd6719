// Restates primitives as copies, gathers and reductions on strided views.
#include "backends/gpu/rearrangements.h"

#include <algorithm>
#include <bit>

namespace skiff::gpu {
namespace {

bool AveragesAll(const reference::AxisTaps& axis, int64_t extent) {
  int32_t index = 0;
  return axis.starts.size() == 2 && std::ssize(axis.taps) == extent &&
         std::ranges::all_of(axis.taps, [&](const reference::Tap& tap) {
           return tap.index == index++ && tap.weight == 1.0F / extent;
         });
}

bool Repeats(const reference::AxisTaps& axis, int64_t in, int64_t out) {
  if (in == 0 || out % in != 0 || std::ssize(axis.taps) != out) return false;
  const auto repeats = static_cast<int32_t>(out / in);
  for (int32_t cell = 0; cell < out; ++cell) {
    const auto [index, weight] = axis.taps[cell];
    if (axis.starts[cell] != cell || index != cell / repeats || weight != 1) return false;
  }
  return true;
}

}  // namespace

OperandPair AsCopy(const ir::DepthToSpace& op, const Operand& in, const Operand& out) {
  Operand from = in.Viewed({}, {});
  Operand to = out.Viewed({}, {});
  const auto add_axis = [&](int64_t extent, int64_t from_stride, int64_t to_stride) {
    from.shape.push_back(extent);
    from.strides.push_back(from_stride);
    to.strides.push_back(to_stride);
  };
  add_axis(in.shape[0], in.strides[0], out.strides[0]);
  int64_t depth = in.shape.back();
  for (size_t i = 0; i < op.block.size(); ++i) {
    depth /= op.block[i];
    add_axis(in.shape[i + 1], in.strides[i + 1], out.strides[i + 1] * op.block[i]);
    add_axis(op.block[i], depth * in.strides.back(), out.strides[i + 1]);
  }
  add_axis(depth, in.strides.back(), out.strides.back());
  to.shape = from.shape;
  return {from, to};
}

OperandPair AlignedForGather(int axis, const Operand& in, Operand indices) {
  const int rank = in.rank() - 1 + indices.rank();
  Operand starts = in.WithoutAxis(axis);
  while (starts.rank() < rank) starts = starts.WithAxisAt(axis);
  for (int i = 0; i < axis; ++i) indices = indices.WithAxisAt(0);
  while (indices.rank() < rank) indices = indices.WithAxisAt(indices.rank());
  return {starts, indices};
}

OperandPair WithReducedAxesTogether(const ir::Reduce& op, Operand in, Operand out) {
  int end = op.axes[0];
  for (const int axis : op.axes) {
    in = in.WithAxesSwapped(end, axis);
    out = out.WithAxesSwapped(end++, axis);
  }
  return {in, out};
}

int64_t BroadcastBatches(Operand& a, Operand& b) {
  const int batch_rank = b.rank() - 2;
  if (Volume(std::span(b.shape).first(batch_rank)) == 1) return 1;
  Sizes a_shape = a.shape;
  Sizes b_shape = b.shape;
  for (int axis = 0; axis < batch_rank; ++axis)
    a_shape[axis] = b_shape[axis] = b.shape[axis] == 1 ? a.shape[axis] : b.shape[axis];
  a = a.BroadcastTo(a_shape);
  b = b.BroadcastTo(b_shape);
  return Volume(std::span(b.shape).first(batch_rank));
}

bool Sampler::IsMeanOfAll() const {
  return !max && AveragesAll(y, in.shape[1]) && AveragesAll(x, in.shape[2]);
}

std::optional<OperandPair> Sampler::AsRepetition() const {
  if (max || !Repeats(y, in.shape[1], out.shape[1]) || !Repeats(x, in.shape[2], out.shape[2]))
    return {};
  Operand from = in;
  Operand to = out;
  for (const int axis : {2, 1}) {
    const int64_t repeats = to.shape[axis] / from.shape[axis];
    to.shape.Insert(axis + 1, repeats);
    to.strides.Insert(axis, to.strides[axis] * repeats);
    to.shape[axis] = from.shape[axis];
    from = from.WithAxisAt(axis + 1);
  }
  return OperandPair(from, to);
}

std::vector<int32_t> Sampler::Table() const {
  std::vector<int32_t> words;
  words.reserve(StartsInTable() + y.starts.size() + x.starts.size());
  for (const reference::AxisTaps* axis : {&y, &x}) {
    for (size_t cell = 0; cell + 1 < axis->starts.size(); ++cell) {
      for (const auto [index, weight] : (*axis)[static_cast<int64_t>(cell)]) {
        const float number = average && !axis->divisors.empty() ? axis->divisors[cell] : weight;
        words.insert(words.end(), {index, std::bit_cast<int32_t>(number)});
      }
    }
  }
  for (const reference::AxisTaps* axis : {&y, &x})
    words.insert(words.end(), axis->starts.begin(), axis->starts.end());
  return words;
}

}  // namespace skiff::gpu
