// Derives the kernels' matrices, images and index spaces from strided operands.
#include "backends/cuda/operand.h"

#include <algorithm>
#include <array>

namespace skiff::cuda {

bool IsAligned(const Operand& x, std::initializer_list<int64_t> strides, int bytes) {
  const int64_t vector = bytes / static_cast<int64_t>(SizeOf(x.dtype));
  return reinterpret_cast<uintptr_t>(x.data) % bytes == 0 &&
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
                EncodingOf(x),
                column_stride == 1 && IsAligned(x, {rows[0].stride, rows[1].stride},
                                                x.dtype == DType::kInt8 ? kVectorSize : 16)};
}

Image AsImage(const Operand& x) {
  const auto stride = [&](int axis) {
    return x.shape[axis] == 1 ? 0 : static_cast<int>(x.strides[axis]);
  };
  const bool cells_aligned = stride(3) == 1 && IsAligned(x, {stride(0), stride(1), stride(2)});
  return {x.data,
          static_cast<int>(x.shape[1]),
          static_cast<int>(x.shape[2]),
          stride(0),
          stride(1),
          stride(2),
          stride(3),
          EncodingOf(x),
          cells_aligned && IsAligned(x, {x.shape[3]}),
          cells_aligned};
}

Space Place(const Sizes& shape, std::initializer_list<Placement> placements) {
  std::array<const Operand*, gpu::Loops::kMaxOperands> operands = {};
  std::ranges::transform(placements, operands.begin(),
                         [](const Placement& p) { return &p.operand; });
  const gpu::Loops loops = gpu::MergeLoops(shape, std::span(operands).first(placements.size()));
  Space space = {static_cast<int>(Volume(shape)), static_cast<int>(loops.extents.size())};
  for (int axis = 0; axis < space.rank; ++axis) space.extents[axis] = Divisor(loops.extents[axis]);
  const Sizes* strides = loops.strides.data();
  for (const auto& [operand, array] : placements) {
    array = {operand.data, operand.dtype, {}, operand.scale};
    std::ranges::copy(*strides++, array.strides);
  }
  return space;
}

bool WidenToVectors(Space& space, Array& in, Array& out, int bytes) {
  const int vector = bytes / static_cast<int>(SizeOf(out.dtype));
  const auto is_whole = [&](int count) { return count % vector == 0; };
  const auto allows = [&](const Array& array) {
    return reinterpret_cast<uintptr_t>(array.data) % bytes == 0 && array.strides[0] == 1 &&
           std::all_of(array.strides + 1, std::end(array.strides), is_whole);
  };
  if (in.dtype != out.dtype || in.scale != out.scale || !is_whole(space.extents[0].value) ||
      !allows(in) || !allows(out))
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
