// A squeeze-excite gate, with a block for each image. The block fetches the weights while the
// previous kernel still runs. Each of its three stages spreads a sum over all the threads, and then
// adds up their shares in a fixed order.
#include "backends/cuda/kernels/epilogue.cuh"
#include "backends/cuda/kernels/excite.h"

namespace skiff::cuda {
namespace {

constexpr int kExciteThreads = 512;

struct Sums {
  float shares[kExciteThreads * kVectorSize];
  float values[ExciteArgs::kMostChannels + kVectorSize];
};

// The threads form `teams` rows of `width`. Each team takes every so many terms of a sum.
struct Teams {
  Divisor width;
  int count = 0;
};

struct Schedule {
  Teams teams[3];
  int staged_quads[2] = {};  // If it is 0, the layer reads its weights from global memory.
};

// Adds up the teams' shares of `columns` sums, which lie `pitch` apart, and stores `finish` of
// each.
template <typename Function>
__device__ void Collect(Sums& sums, int teams, int pitch, int columns, Function finish) {
  // Several adjacent lanes share each column, if there are few columns.
  const int lane_bits = min(max(31 - __clz(kExciteThreads / columns), 0), 5);
  const int lanes = 1 << lane_bits;
  __syncthreads();
#pragma unroll 1
  for (int first = 0; first < columns; first += kExciteThreads) {
    const int column = first + (threadIdx.x >> lane_bits);
    float total = 0;
#pragma unroll 4
    for (int team = threadIdx.x % lanes; team < teams && column < columns; team += lanes)
      total += sums.shares[team * pitch + column];
#pragma unroll 1
    for (int distance = lanes / 2; distance > 0; distance /= 2)
      total += __shfl_xor_sync(kWholeWarp, total, distance);
    if (column < columns && threadIdx.x % lanes == 0) sums.values[column] = finish(total);
  }
  __syncthreads();
}

__device__ void AddRows(const SumRows& args, const Teams& teams, Sums& sums) {
  constexpr int kBatch = 8;
  const auto [team, vector] = Divide(threadIdx.x, teams.width);
  if (team >= teams.count) return;
  const int column = vector * kVectorSize;
  const int first_row = blockIdx.x * args.rows;
  Floats total = {};
  Floats x;
  const auto add = [&] {
#pragma unroll
    for (int e = 0; e < kVectorSize; ++e) total[e] += x[e];
  };
  int row = team;
  // The sums of a last vector's columns past the end are never used.
#pragma unroll 1
  for (; args.in.type.bytes() < 4 && args.in.aligned && row < args.rows;
       row += kBatch * teams.count) {
    NarrowVector batch[kBatch] = {};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int own = row + i * teams.count;
      if (own < args.rows)
        batch[i] = NarrowVector::Load(args.in.data, args.in.type.dtype,
                                      OffsetOf(args.in, first_row + own, column));
    }
#pragma unroll
    for (const NarrowVector& loaded : batch) {
      loaded.Unpack(args.in.type.dtype, x);
      add();
    }
  }
  ApplyScale(args.in.type, total);
#pragma unroll 2
  for (; row < args.rows; row += teams.count) {
    LoadFloats(args.in, first_row + row, column, args.columns - column, x);
    add();
  }
  Vector<float>::Store(sums.shares, threadIdx.x * kVectorSize, total);
}

__device__ void Multiply(const float4* weights, int depth, const Teams& teams, Sums& sums) {
  const auto [team, quad] = Divide(threadIdx.x, teams.width);
  if (team >= teams.count) return;
  float4 total = {};
#pragma unroll 8
  for (int k = team; k < depth; k += teams.count) {
    const float4 w = weights[k * teams.width.value + quad];
    const float x = sums.values[k];
    total = {total.x + x * w.x, total.y + x * w.y, total.z + x * w.z, total.w + x * w.w};
  }
  reinterpret_cast<float4*>(sums.shares)[threadIdx.x] = total;
}

__device__ float Activate(const ExciteArgs::Functions& functions, float x) {
#pragma unroll
  for (int i = 0; i < functions.kMost && i < functions.count; ++i) {
    const auto [fn, a, b] = functions.at[i];
    x = fn == ir::Fn::kClamp      ? Clamp(x, a, b)
        : fn == ir::Fn::kQuantize ? Quantize(x, a, b)
        : fn == ir::Fn::kSwish    ? Swish(x, a)
                                  : HardSwish(x, a, b);
  }
  return x;
}

__global__ void __launch_bounds__(kExciteThreads)
    ExciteKernel(const __grid_constant__ ExciteArgs args,
                 const __grid_constant__ Schedule schedule) {
  extern __shared__ float4 shared[];
  Sums& sums = *reinterpret_cast<Sums*>(shared);
  const float4* weights[2];
  float4* staged = shared + sizeof(Sums) / sizeof(float4);
#pragma unroll
  for (int layer = 0; layer < 2; ++layer) {
    weights[layer] = reinterpret_cast<const float4*>(args.weights[layer]);
    const int quads = schedule.staged_quads[layer];
#pragma unroll 4
    for (int i = threadIdx.x; i < quads; i += kExciteThreads) staged[i] = weights[layer][i];
    if (quads > 0) weights[layer] = staged;
    staged += quads;
  }
  const int channels = args.mean.columns;
  const int column = threadIdx.x * kVectorSize;
  EpilogueRunner<1> epilogue(args.mean.epilogue, column, args.outputs - column);
  epilogue.FetchConstants();
  if (threadIdx.x == 0) sums.values[channels] = 1;  // The bias is multiplied by this.
  AwaitInputs();

  const Teams* teams = schedule.teams;
  AddRows(args.mean, teams[0], sums);
  Collect(sums, teams[0].count, teams[0].width.value * kVectorSize, channels,
          [&](float x) { return Activate(args.of_means, x / args.mean.divisor); });
  Multiply(weights[0], channels + 1, teams[1], sums);
  Collect(sums, teams[1].count, teams[1].width.value * 4, args.hidden,
          [&](float x) { return Activate(args.activation, x); });
  Multiply(weights[1], args.hidden, teams[2], sums);
  Collect(sums, teams[2].count, teams[2].width.value * 4, args.outputs, [](float x) { return x; });
  if (column >= args.outputs) return;
  Floats gate[1];
  Vector<float>::Load(sums.values, column).Unpack(gate[0]);
  epilogue.Run({static_cast<int>(blockIdx.x)}, gate);
}

Teams TeamsFor(int width, int terms) {
  constexpr int kLeastTerms = 4;
  return {Divisor(width), std::clamp(Blocks(terms, kLeastTerms), 1, kExciteThreads / width)};
}

}  // namespace

void Launch(const Queue& queue, const ExciteArgs& args) {
  const int depths[] = {args.mean.columns + 1, args.hidden};
  const int quads[] = {Blocks(args.hidden, 4), Blocks(args.outputs, 4)};
  Schedule schedule = {{TeamsFor(Blocks(args.mean.columns, kVectorSize), args.mean.rows),
                        TeamsFor(quads[0], depths[0]), TeamsFor(quads[1], depths[1])}};
  int shared_bytes = sizeof(Sums);
  for (int layer = 0; layer < 2; ++layer) {
    const int bytes = depths[layer] * quads[layer] * sizeof(float4);
    if (shared_bytes + bytes > queue.shared_bytes) continue;
    shared_bytes += bytes;
    schedule.staged_quads[layer] = depths[layer] * quads[layer];
  }
  Start<ExciteKernel>(queue,
                      {static_cast<unsigned>(args.mean.groups), kExciteThreads, shared_bytes}, args,
                      schedule);
}

}  // namespace skiff::cuda
