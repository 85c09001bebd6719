// Reshapes strided views, and merges their axes.
#include "backends/gpu/operand.h"

#include <utility>

namespace skiff::gpu {

Operand Operand::BroadcastTo(const Sizes& to) const {
  Operand result = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == 1) result.strides[axis] = 0;
  }
  result.shape = to;
  return result;
}

Operand Operand::WithAxisAt(int axis) const {
  Operand result = *this;
  result.shape.Insert(axis, 1);
  result.strides.Insert(axis, 0);
  return result;
}

Operand Operand::WithoutAxis(int axis) const {
  Operand result = *this;
  result.shape.Erase(axis);
  result.strides.Erase(axis);
  return result;
}

Operand Operand::WithAxesSwapped(int a, int b) const {
  Operand result = *this;
  std::swap(result.shape[a], result.shape[b]);
  std::swap(result.strides[a], result.strides[b]);
  return result;
}

Operand Operand::Viewed(const Sizes& new_shape, const Sizes& new_strides) const {
  return {data, dtype, new_shape, new_strides, is_constant, offset, scale};
}

Operand Dense(void* data, DType dtype, const Sizes& shape) {
  Operand x = {data, dtype, shape, shape};
  int64_t stride = 1;
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    x.strides[axis] = stride;
    stride *= shape[axis];
  }
  return x;
}

int64_t BytesOf(DType dtype, const Sizes& shape) {
  // The limit is below 2^31 by more than a block of threads can overshoot.
  constexpr int64_t kMaxElements = 2'000'000'000;
  const int64_t size = Volume(shape);
  if (size > kMaxElements) {
    Fail("a tensor of the shape {} is too large for the GPU, whose limit is {} elements",
         ToString(shape), kMaxElements);
  }
  return size * static_cast<int64_t>(SizeOf(dtype));
}

PerAxis<Run> RunsOf(const Operand& x, int first, int end) {
  PerAxis<Run> runs;
  for (int axis = end - 1; axis >= first; --axis) {
    if (x.shape[axis] == 1) continue;
    if (!runs.empty() && x.strides[axis] == runs.back().stride * runs.back().extent) {
      runs.back().extent *= x.shape[axis];
    } else {
      runs.push_back({x.shape[axis], x.strides[axis]});
    }
  }
  return runs;
}

std::optional<int64_t> StrideOf(const Operand& x, int first, int end) {
  const PerAxis<Run> runs = RunsOf(x, first, end);
  if (runs.size() > 1) return {};
  return runs.empty() ? 0 : runs[0].stride;
}

Operand WithAxesMerged(Operand x, int first, int end) {
  x.strides[first] = *StrideOf(x, first, end);
  for (int axis = first + 1; axis < end; ++axis) x.shape[first] *= std::exchange(x.shape[axis], 1);
  return x;
}

std::optional<Operand> RowsAsImage(const Operand& x, int first_axis) {
  PerAxis<Run> runs = RunsOf(x, first_axis, x.rank() - 1);
  if (runs.size() > 3 || !StrideOf(x, 0, first_axis)) return {};
  runs.PadTo(3);
  return x.Viewed({runs[2].extent, runs[1].extent, runs[0].extent, x.shape.back()},
                  {runs[2].stride, runs[1].stride, runs[0].stride, x.strides.back()});
}

Loops MergeLoops(const Sizes& shape, std::span<const Operand* const> operands) {
  Loops loops;
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    const auto stride_of = [&](size_t i) {
      const Operand& x = *operands[i];
      return x.shape.empty() || x.shape[axis] == 1 ? 0 : x.strides[axis];
    };
    bool continues = !loops.extents.empty();
    for (size_t i = 0; continues && i < operands.size(); ++i)
      continues = stride_of(i) == loops.strides[i].back() * loops.extents.back();
    if (continues) {
      loops.extents.back() *= shape[axis];
      continue;
    }
    loops.extents.push_back(shape[axis]);
    for (size_t i = 0; i < operands.size(); ++i) loops.strides[i].push_back(stride_of(i));
  }
  return loops;
}

}  // namespace skiff::gpu
