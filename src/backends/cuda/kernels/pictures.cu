// Samples regions of pictures into a batch, and picks each row's best class.
#include <cub/block/block_reduce.cuh>

#include "backends/cuda/kernels/common.cuh"
#include "backends/cuda/kernels/pictures.h"

namespace skiff::cuda {
namespace {

// The regions travel as the kernel's arguments, which saves a copy. Those may take 4 KB.
constexpr int kSourcesOfLaunch = 40;
using Sources = std::array<regions::Source, kSourcesOfLaunch>;

template <int kTaps>
__global__ void SampleImages(const __grid_constant__ Sources sources,
                             const __grid_constant__ Sampling sampling, regions::Batch batch) {
  AwaitInputs();
  const int64_t plane = int64_t{batch.width} * batch.height;
  const int64_t at = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (at >= plane) return;
  const auto pixel =
      regions::PixelAt<kTaps>(sources[blockIdx.y], sampling, at % batch.width, at / batch.width);
#pragma unroll
  for (int c = 0; c < 3; ++c) batch.data[(blockIdx.y * 3 + c) * plane + at] = pixel[c];
}

struct Best {
  float value;
  int index;
};

// A block takes a row. Its second pass finds the row in the cache.
__global__ void BestClass(BestClassArgs args) {
  AwaitInputs();
  using FindBest = cub::BlockReduce<Best, kThreads>;
  using FindSum = cub::BlockReduce<float, kThreads>;
  __shared__ FindBest::TempStorage best_storage;
  __shared__ FindSum::TempStorage sum_storage;
  __shared__ float top;
  const int row = blockIdx.x * args.row_stride;
  Best best = {-INFINITY, 0};
#pragma unroll 8
  for (int i = threadIdx.x; i < args.columns; i += kThreads) {
    const float value = LoadFloat(args.logits, args.logits_dtype, row + i);
    if (value > best.value) best = {value, i};
  }
  best = FindBest(best_storage).Reduce(best, [](const Best& a, const Best& b) {
    return b.value > a.value || (b.value == a.value && b.index < a.index) ? b : a;
  });
  if (threadIdx.x == 0) top = best.value;
  __syncthreads();
  float sum = 0;
#pragma unroll 8
  for (int i = threadIdx.x; i < args.columns; i += kThreads)
    sum += __expf(LoadFloat(args.logits, args.logits_dtype, row + i) - top);
  sum = FindSum(sum_storage).Sum(sum);
  if (threadIdx.x != 0) return;
  args.scores[blockIdx.x] = 1 / sum;
  args.classes[blockIdx.x] = isnan(sum) ? 0 : best.index;
}

}  // namespace

void Launch(const Queue& queue, std::span<const regions::Source> sources, const Sampling& sampling,
            const regions::Batch& batch) {
  const int64_t plane = int64_t{batch.width} * batch.height;
  const int taps = regions::TapCount(sampling.filter);
  for (size_t first = 0; first < sources.size(); first += kSourcesOfLaunch) {
    const unsigned count = std::min<size_t>(kSourcesOfLaunch, sources.size() - first);
    Sources some{};
    std::copy_n(sources.begin() + first, count, some.begin());
    const regions::Batch images = {batch.data + first * 3 * plane, batch.width, batch.height};
    const Grid grid = {{static_cast<unsigned>(Blocks(plane, kThreads)), count}};
    if (taps == 1)
      Start<SampleImages<1>>(queue, grid, some, sampling, images);
    else
      StartEither<SampleImages<2>, SampleImages<4>>(taps == 2, queue, grid, some, sampling, images);
  }
}

void Launch(const Queue& queue, const BestClassArgs& args) {
  Start<BestClass>(queue, {static_cast<unsigned>(args.rows)}, args);
}

}  // namespace skiff::cuda
