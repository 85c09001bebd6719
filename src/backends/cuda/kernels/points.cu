// Grid sampling and deformable attention. A few adjacent lanes share the points of one result, and
// each has the same kVectorSize channels.
#include "backends/cuda/kernels/epilogue.cuh"
#include "backends/cuda/kernels/points.h"

namespace skiff::cuda {
namespace {

struct Place {
  int image;
  int group;
  int query;
  int channel;
};

__device__ void AddPoint(const SamplePointsArgs::Level& level, const Place& place, int point,
                         int count, Floats& sums) {
  const auto read = [&](const SamplePointsArgs::Points& points) {
    return points.data[place.image * points.strides[0] + place.group * points.strides[1] +
                       place.query * points.strides[2] + point * points.strides[3]];
  };
  const float y = read(level.y);
  const float x = read(level.x);
  const float weight = read(level.weights);
  const float top = floorf(y);
  const float left = floorf(x);
  const Image& in = level.images;
  const int start = place.image * in.image_stride + place.group * level.group_stride +
                    place.channel * in.channel_stride;
  Floats cells[4] = {};
  float shares[4] = {};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float row = top + i / 2;
    const float column = left + i % 2;
    if (!(row >= 0 && row < in.height && column >= 0 && column < in.width)) continue;
    shares[i] = (i / 2 ? y - top : 1 - (y - top)) * (i % 2 ? x - left : 1 - (x - left));
    LoadFloats(in.data, in.type, in.cells_aligned,
               start + static_cast<int>(row) * in.y_stride + static_cast<int>(column) * in.x_stride,
               in.channel_stride, count, cells[i]);
  }
#pragma unroll
  for (int e = 0; e < kVectorSize; ++e) {
    float sample = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) sample += shares[i] * cells[i][e];
    sums[e] += weight * sample;
  }
}

__global__ void SamplePointsKernel(const __grid_constant__ SamplePointsArgs args,
                                   const Divisor vectors, const int lane_bits) {
  const int lanes = 1 << lane_bits;
  const int lane = threadIdx.x % lanes;
  const auto [row, vector] = Divide(ThreadIndex() >> lane_bits, vectors);
  const auto [line, group] = Divide(row, args.groups);
  const auto [image, query] = Divide(line, args.queries);
  const Place place = {image, group, query, vector * kVectorSize};
  const int count = args.channels - place.channel;
  AwaitInputs();
  Floats sums[1] = {};
#pragma unroll 1
  for (int index = lane; row < args.rows && index < args.points; index += lanes) {
    int level = 0;
    int point = index;
    while (point >= args.levels[level].points) point -= args.levels[level++].points;
    AddPoint(args.levels[level], place, point, count, sums[0]);
  }
#pragma unroll 1
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
#pragma unroll
    for (float& sum : sums[0]) sum += __shfl_xor_sync(kWholeWarp, sum, distance);
  }
  if (lane == 0 && row < args.rows)
    EpilogueRunner<1>(args.epilogue, place.channel, count).FetchAndRun({row}, sums);
}

}  // namespace

void Launch(const Queue& queue, const SamplePointsArgs& args) {
  constexpr int kThreadsOfMultiprocessor = 1024;
  const Divisor vectors(Blocks(args.channels, kVectorSize));
  const int64_t items = int64_t{args.rows} * vectors.value;
  int lane_bits = 0;
  while (1 << lane_bits < std::min(args.points, kWarp) &&
         items << lane_bits < queue.multiprocessors * kThreadsOfMultiprocessor / 2) {
    ++lane_bits;
  }
  Start<SamplePointsKernel>(queue, ThreadEach(queue, items << lane_bits), args, vectors, lane_bits);
}

}  // namespace skiff::cuda
