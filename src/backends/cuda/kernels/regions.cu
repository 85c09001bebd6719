// RoIAlign and RoIPool. A thread has kVectorSize channels of one bin. Products are rounded before
// they are added, as on the CPU, so that a bin has the same cells and samples.
#include <cfloat>

#include "backends/cuda/kernels/epilogue.cuh"
#include "backends/cuda/kernels/regions.h"

namespace skiff::cuda {
namespace {

using Kind = RegionPoolArgs::Kind;

// A larger coordinate cannot belong to a real box, and sampling it would take too long.
constexpr float kMaxCoordinate = 1 << 20;

// A bin along one axis, of a box that reaches from `low` to `high` in an image of `extent` cells.
struct Bin {
  float low;
  float high;
  int index;
  int count;
  int extent;
};

// Calls `visit` with each cell of the bin and its weight. Bilinear sampling is separable, so the
// two axes take turns.
template <typename Visitor>
__device__ void ForEachCell(const RegionPoolArgs& args, const Bin& bin, Visitor visit) {
  if (args.kind == Kind::kMax) {
    const int first = roundf(bin.low);
    const float size = fmaxf(roundf(bin.high) - first + 1, 1) / bin.count;
    const int end = min(first + static_cast<int>(ceilf((bin.index + 1) * size)), bin.extent);
    for (int cell = max(first + static_cast<int>(bin.index * size), 0); cell < end; ++cell)
      visit(cell, 1);
    return;
  }
  const bool centred = args.kind == Kind::kAlignCentred;
  const float start = centred ? bin.low - 0.5F : bin.low;
  const float size = (centred ? bin.high - bin.low : fmaxf(bin.high - bin.low, 1)) / bin.count;
  const int samples = args.samples > 0 ? args.samples : static_cast<int>(ceilf(size));
  const int last = bin.extent - 1;
  for (int i = 0; i < samples && last >= 0; ++i) {
    const float position = start + __fmul_rn(size, bin.index + (i + 0.5F) / samples);
    if (position < -1 || position > bin.extent) continue;
    const float inside = Clamp(position, 0, last);
    const int left = min(static_cast<int>(inside), last);
#pragma unroll 1
    for (int side = 0; side < 2; ++side)
      visit(min(left + side, last), (side == 0 ? 1 - (inside - left) : inside - left) / samples);
  }
}

__global__ void RegionPoolKernel(const __grid_constant__ RegionPoolArgs args,
                                 const Divisor vectors) {
  const Division cell = Divide(ThreadIndex(), vectors);
  const Division across = Divide(cell.quotient, args.width);
  const Division down = Divide(across.quotient, args.height);
  const int region = down.quotient;
  const int channel = cell.rest * kVectorSize;
  AwaitInputs();
  if (region >= args.regions) return;
  const auto image = LoadAs<int64_t>(args.image_of_box, region * args.image_of_box.strides[0]);
  if (image < 0 || image >= args.images)
    return Report(args.sink, Fault::Kind::kIndexOutOfRange, image, args.images);
  Floats box;
  LoadFloats(args.boxes, region, 0, 4, box);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    box[i] = __fmul_rn(box[i], args.scale);
    if (!(fabsf(box[i]) <= kMaxCoordinate)) return Report(args.sink, Fault::Kind::kBoxOutOfReach);
  }

  const Image& in = args.in;
  const int origin = static_cast<int>(image) * in.image_stride + channel * in.channel_stride;
  const Bin rows = {box[1], box[3], down.rest, args.height.value, in.height};
  const Bin columns = {box[0], box[2], across.rest, args.width.value, in.width};
  Floats result[1] = {};
  bool is_empty = true;
  ForEachCell(args, rows, [&](int y, float y_weight) {
    ForEachCell(args, columns, [&](int x, float x_weight) {
      Floats values;
      LoadFloats(in.data, in.type, in.aligned, origin + y * in.y_stride + x * in.x_stride,
                 in.channel_stride, args.channels - channel, values);
#pragma unroll
      for (int e = 0; e < kVectorSize; ++e) {
        float& sum = result[0][e];
        sum = args.kind == Kind::kMax ? fmaxf(is_empty ? -FLT_MAX : sum, values[e])
                                      : sum + y_weight * x_weight * values[e];
      }
      is_empty = false;
    });
  });
  EpilogueRunner<1>(args.epilogue, channel, args.channels - channel)
      .FetchAndRun({cell.quotient}, result);
}

}  // namespace

void Launch(const Queue& queue, const RegionPoolArgs& args) {
  const Divisor vectors(Blocks(args.channels, kVectorSize));
  const int64_t cells = int64_t{args.regions} * args.height.value * args.width.value;
  Start<RegionPoolKernel>(queue, ThreadEach(queue, cells * vectors.value), args, vectors);
}

}  // namespace skiff::cuda
