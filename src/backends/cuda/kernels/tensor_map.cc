// Decides whether TMA can read a GEMM's input, and encodes its tensor map.
#include "backends/cuda/kernels/tensor_map.h"

#include <algorithm>
#include <array>
#include <optional>

#include "backends/cuda/device.h"
#include "base/integer.h"

namespace skiff::cuda {
namespace {

int ElementBytes(const GemmArgs& args) { return args.shape.element_bytes(); }
CUtensorMapDataType TensorMapType(DType dtype) {
  if (dtype == DType::kInt8) return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  return dtype == DType::kFloat16 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT16
                                  : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
}
int64_t CountImages(const GemmArgs& args) {
  return args.rows / (args.y.output.value * args.x.output.value);
}

// Returns the stride between the GEMM's rows, if they are simply the input's cells and are evenly
// spaced. A tiled tensor map can then describe them, and no im2col is needed.
std::optional<int64_t> RowStride(const GemmArgs& args) {
  const Image& in = args.in;
  const auto is_identity = [](const WindowAxis& axis, int extent) {
    return axis.size.value == 1 && axis.stride == 1 && axis.pad == 0 && axis.output.value == extent;
  };
  if (!is_identity(args.y, in.height) || !is_identity(args.x, in.width)) return {};
  const int64_t stride = in.width > 1    ? in.x_stride
                         : in.height > 1 ? in.y_stride
                         : args.rows > 1 ? in.image_stride
                                         : RoundUp(args.channels.value, 16);
  const bool even = (in.height == 1 || in.y_stride == stride * in.width) &&
                    (CountImages(args) == 1 || in.image_stride == stride * in.width * in.height);
  if (!even || stride <= 0 || (args.shape.groups > 1 && args.group_input_stride <= 0)) return {};
  return stride;
}

// Returns the position of the last window's corner, relative to the input's last cell.
int LastCorner(const WindowAxis& axis, int extent) {
  return (axis.output.value - 1) * axis.stride - axis.pad + 1 - extent;
}

// The numbers are the limits that TMA's im2col mode sets on corners, tap offsets and strides.
bool CanUseIm2col(const GemmArgs& args, int row_bytes) {
  const Image& in = args.in;
  const auto fits = [](const WindowAxis& axis, int extent, int stride) {
    return std::abs(axis.pad) < 128 && std::abs(LastCorner(axis, extent)) < 128 &&
           (axis.size.value - 1) * axis.dilation < 256 && axis.stride <= 8 && extent > 0 &&
           (stride > 0 || extent == 1);
  };
  const bool one_tap = args.y.size.value * args.x.size.value == 1 && args.shape.groups == 1;
  return fits(args.y, in.height, in.y_stride) && fits(args.x, in.width, in.x_stride) &&
         (in.image_stride > 0 || CountImages(args) == 1) &&
         (args.shape.groups == 1 || args.group_column_stride > 0) &&
         (one_tap || args.channels.value * ElementBytes(args) % row_bytes == 0);
}

void CheckEncoded(CUresult status) {
  Check(status == CUDA_SUCCESS, "CUDA failed while describing a tensor: error {}",
        static_cast<int>(status));
}

// An axis of one cell has a stride of 0 here, which the driver may refuse.
uint64_t StrideInBytes(int64_t stride, DType dtype) {
  return std::max<int64_t>(stride * Encoding{dtype}.bytes(), 16);
}

// Describes groups of matrices. The extents and strides count elements, from the innermost axis on.
CUtensorMap EncodeTiled(const void* data, DType dtype, const std::array<int, 3>& extents,
                        int64_t row_stride, int64_t group_stride, int tile_rows) {
  static auto* const encode =
      FromDriver<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  std::array<uint64_t, 3> counts = {};
  std::ranges::copy(extents, counts.begin());
  const std::array strides = {StrideInBytes(row_stride, dtype), StrideInBytes(group_stride, dtype)};
  const std::array<uint32_t, 3> box = {static_cast<uint32_t>(kChunkBytes / Encoding{dtype}.bytes()),
                                       static_cast<uint32_t>(tile_rows), 1};
  const std::array<uint32_t, 3> element_strides = {1, 1, 1};
  CUtensorMap map;
  CheckEncoded(encode(&map, TensorMapType(dtype), 3, const_cast<void*>(data), counts.data(),
                      strides.data(), box.data(), element_strides.data(),
                      CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return map;
}

}  // namespace

bool CanUseTma(const Queue& queue, const GemmArgs& args, int row_bytes) {
  if (!queue.hopper || args.in.type.dtype != args.shape.dtype || args.shape.depth == 0)
    return false;
  return RowStride(args) ? args.in.cells_aligned : args.in.aligned && CanUseIm2col(args, row_bytes);
}

TensorMap EncodeTensorMap(const GemmArgs& args, int rows, int row_bytes) {
  const Image& in = args.in;
  const DType dtype = args.shape.dtype;
  const int groups = args.shape.groups;
  if (const std::optional<int64_t> stride = RowStride(args)) {
    return {EncodeTiled(in.data, dtype, {args.channels.value, args.rows, groups}, *stride,
                        groups > 1 ? args.group_input_stride : 0, rows)};
  }
  static auto* const encode =
      FromDriver<decltype(cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col");
  const auto count = [](int64_t extent) { return static_cast<uint64_t>(extent); };
  const std::array extents = {count(args.channels.value) * groups, count(in.width),
                              count(in.height), count(CountImages(args))};
  const std::array strides = {StrideInBytes(in.x_stride, dtype), StrideInBytes(in.y_stride, dtype),
                              StrideInBytes(in.image_stride, dtype)};
  const std::array first = {-args.x.pad, -args.y.pad};
  const std::array last = {LastCorner(args.x, in.width), LastCorner(args.y, in.height)};
  const std::array<uint32_t, 4> element_strides = {1, static_cast<uint32_t>(args.x.stride),
                                                   static_cast<uint32_t>(args.y.stride), 1};
  TensorMap input = {.is_im2col = true};
  CheckEncoded(
      encode(&input.map, TensorMapType(dtype), 4, const_cast<void*>(in.data), extents.data(),
             strides.data(), first.data(), last.data(), row_bytes / ElementBytes(args), rows,
             element_strides.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
             row_bytes == kChunkBytes ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B,
             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return input;
}

bool CanUseTma(const Matrix& matrix, int rows, int columns) {
  const auto is_whole = [&](int count) { return count % (16 / matrix.type.bytes()) == 0; };
  return matrix.aligned && matrix.inner.value >= rows && matrix.inner_stride >= columns &&
         is_whole(columns) && is_whole(matrix.inner_stride) &&
         reinterpret_cast<uintptr_t>(matrix.data) % 16 == 0;
}

CUtensorMap EncodeTensorMap(const Matrix& matrix, int rows, int columns, int tile_rows) {
  return EncodeTiled(matrix.data, matrix.type.dtype, {columns, rows, 1}, matrix.inner_stride, 0,
                     tile_rows);
}

}  // namespace skiff::cuda
