// Decides whether TMA can read a GEMM's input, and encodes its tensor map.
#include "backends/cuda/kernels/tensor_map.h"

#include <algorithm>
#include <array>
#include <optional>

#include "backends/cuda/device.h"
#include "base/integer.h"

namespace skiff::cuda {
namespace {

int ElementBytes(const GemmArgs& args) { return args.shape.half ? 2 : 4; }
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
                                         : RoundUp(args.channels.value, kVectorSize);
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
bool CanUseIm2col(const GemmArgs& args) {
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
         (one_tap || args.channels.value * ElementBytes(args) % kChunkBytes == 0);
}

}  // namespace

bool CanUseTma(const Queue& queue, const GemmArgs& args) {
  if (!queue.hopper || args.in.half != args.shape.half || args.shape.depth == 0) return false;
  return RowStride(args) ? args.in.cells_aligned : args.in.aligned && CanUseIm2col(args);
}

TensorMap EncodeTensorMap(const GemmArgs& args, int rows) {
  static auto* const encode_tiled =
      FromDriver<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  static auto* const encode_im2col =
      FromDriver<decltype(cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col");
  const Image& in = args.in;
  const auto type =
      args.shape.half ? CU_TENSOR_MAP_DATA_TYPE_FLOAT16 : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  const uint32_t chunk = kChunkBytes / ElementBytes(args);
  // An axis of one cell has a stride of 0 here, which the driver may refuse.
  const auto bytes = [&](int64_t stride) -> uint64_t {
    return std::max<int64_t>(stride * ElementBytes(args), 16);
  };
  const auto count = [](int64_t extent) { return static_cast<uint64_t>(extent); };
  void* data = const_cast<void*>(in.data);

  TensorMap input;
  CUresult status = CUDA_SUCCESS;
  if (const std::optional<int64_t> stride = RowStride(args)) {
    const std::array extents = {count(args.channels.value), count(args.rows),
                                count(args.shape.groups)};
    const std::array strides = {bytes(*stride),
                                bytes(args.shape.groups > 1 ? args.group_input_stride : 0)};
    const std::array<uint32_t, 3> box = {chunk, static_cast<uint32_t>(rows), 1};
    const std::array<uint32_t, 3> element_strides = {1, 1, 1};
    status = encode_tiled(&input.map, type, 3, data, extents.data(), strides.data(), box.data(),
                          element_strides.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                          CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                          CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  } else {
    const std::array extents = {count(args.channels.value) * args.shape.groups, count(in.width),
                                count(in.height), count(CountImages(args))};
    const std::array strides = {bytes(in.x_stride), bytes(in.y_stride), bytes(in.image_stride)};
    const std::array first = {-args.x.pad, -args.y.pad};
    const std::array last = {LastCorner(args.x, in.width), LastCorner(args.y, in.height)};
    const std::array<uint32_t, 4> element_strides = {1, static_cast<uint32_t>(args.x.stride),
                                                     static_cast<uint32_t>(args.y.stride), 1};
    input.is_im2col = true;
    status = encode_im2col(&input.map, type, 4, data, extents.data(), strides.data(), first.data(),
                           last.data(), chunk, rows, element_strides.data(),
                           CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                           CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  }
  Check(status == CUDA_SUCCESS, "CUDA failed while describing a tensor: error {}",
        static_cast<int>(status));
  return input;
}

}  // namespace skiff::cuda
