#include "backends/cuda/operand.h"

#include <algorithm>
#include <utility>

namespace skiff::cuda {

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
  // Below 2^31 by more than a block of threads can overshoot.
  constexpr int64_t kMaxElements = 2'000'000'000;
  const int64_t size = Product(shape);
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

bool IsAligned(const Operand& x, std::initializer_list<int64_t> strides) {
  const int64_t vector = 16 / static_cast<int64_t>(SizeOf(x.dtype));
  return reinterpret_cast<uintptr_t>(x.data) % 16 == 0 &&
         std::ranges::all_of(strides, [&](int64_t stride) { return stride % vector == 0; });
}

std::optional<Matrix> AsMatrix(const Operand& x, int column_axis) {
  const std::optional<int64_t> column_stride = StrideOf(x, column_axis, x.rank());
  PerAxis<Run> rows = RunsOf(x, 0, column_axis);
  if (!column_stride || rows.size() > 2) return {};
  rows.PadTo(2);
  return Matrix{x.data,
                Divisor(rows[0].extent),
                static_cast<int>(rows[1].stride),
                static_cast<int>(rows[0].stride),
                static_cast<int>(*column_stride),
                x.half(),
                column_stride == 1 && IsAligned(x, {rows[0].stride, rows[1].stride})};
}

Image AsImage(const Operand& x) {
  const auto stride = [&](int axis) {
    return x.shape[axis] == 1 ? 0 : static_cast<int>(x.strides[axis]);
  };
  return {x.data,
          static_cast<int>(x.shape[1]),
          static_cast<int>(x.shape[2]),
          stride(0),
          stride(1),
          stride(2),
          stride(3),
          x.half(),
          stride(3) == 1 && IsAligned(x, {stride(0), stride(1), stride(2), x.shape[3]})};
}

Space Place(const Sizes& shape, std::initializer_list<Placement> placements) {
  Space space = {static_cast<int>(Product(shape))};
  for (const auto& [operand, array] : placements) array = {operand.data, operand.dtype};
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    const auto stride_of = [&](const Operand& x) {
      return x.shape.empty() || x.shape[axis] == 1 ? 0 : x.strides[axis];
    };
    const int last = space.rank - 1;
    if (last >= 0 && std::ranges::all_of(placements, [&](const Placement& p) {
          return stride_of(p.operand) == int64_t{p.array.strides[last]} * space.extents[last].value;
        })) {
      space.extents[last] = Divisor(space.extents[last].value * shape[axis]);
      continue;
    }
    for (const auto& [operand, array] : placements)
      array.strides[space.rank] = static_cast<int>(stride_of(operand));
    space.extents[space.rank++] = Divisor(shape[axis]);
  }
  return space;
}

bool WidenToVectors(Space& space, Array& in, Array& out) {
  const int vector = 16 / static_cast<int>(SizeOf(out.dtype));
  const auto is_whole = [&](int count) { return count % vector == 0; };
  const auto allows = [&](const Array& array) {
    return reinterpret_cast<uintptr_t>(array.data) % 16 == 0 && array.strides[0] == 1 &&
           std::all_of(array.strides + 1, std::end(array.strides), is_whole);
  };
  if (in.dtype != out.dtype || !is_whole(space.extents[0].value) || !allows(in) || !allows(out))
    return false;
  space.size /= vector;
  space.extents[0] = Divisor(space.extents[0].value / vector);
  for (int axis = 1; axis < space.rank; ++axis) {
    in.strides[axis] /= vector;
    out.strides[axis] /= vector;
  }
  return true;
}

}  // namespace skiff::cuda
