// A 3x3 depthwise convolution of halves and the pointwise one after it, for layers that are bound
// by memory. Each lane computes just those depthwise results that the tensor cores expect of it, so
// they never leave the multiprocessor, and the warps need no barriers.
#include "backends/cuda/kernels/gemm_tile.cuh"
#include "backends/cuda/kernels/separable.h"

namespace skiff::cuda {
namespace {

constexpr int kSize = 3;
constexpr int kSeparableThreads = 128;
constexpr int kResident = 4;      // This many blocks share a multiprocessor.
constexpr int kStripCells = 4;    // A quad of lanes has this many adjacent output cells.
constexpr int kLaneChannels = 4;  // Each of its lanes has this many channels of a step along K.
constexpr int kStepChannels = 4 * kLaneChannels;
constexpr int kChunkSteps = kChunkBytes / sizeof(__half) / kStepChannels;

struct Strips {
  Divisor of_line;
  int count = 0;
  int rounds = 0;  // In a round, each quad of a block takes one strip.
  bool backwards = false;
  FixedEpilogue epilogue;  // It is that of the depthwise layer.
};

// The input of a strip, from its first tap on.
struct Window {
  const __half* first;
  uint32_t inside[kSize];  // Each line has a bit for each of its cells that lie in the image.
  int first_row;           // This is its first output cell, as a row of the GEMM.
  int cells;
};

template <int kStride>
constexpr int kSpan = (kStripCells - 1) * kStride + kSize;

template <int kStride>
__device__ Window WindowOf(const Depthwise& args, const Strips& strips, int round) {
  const int own_round = strips.backwards ? strips.rounds - 1 - round : round;
  const int index = own_round * (kSeparableThreads / 4) + static_cast<int>(threadIdx.x / 4);
  if (round >= strips.rounds || index >= strips.count) return {};
  const Image& in = args.in;
  const auto [line, strip] = Divide(index, strips.of_line);
  const auto [image, out_y] = Divide(line, args.y.output);
  const int out_x = strip * kStripCells;
  const int top = out_y * args.y.stride - args.y.pad;
  const int left = out_x * kStride - args.x.pad;
  Window window = {.first = static_cast<const __half*>(in.data) +
                            (image * int64_t{in.image_stride} + top * int64_t{in.y_stride} +
                             left * int64_t{in.x_stride}),
                   .first_row = line * args.x.output.value + out_x,
                   .cells = args.x.output.value - out_x};
  uint32_t columns = 0;
#pragma unroll
  for (int x = 0; x < kSpan<kStride>; ++x)
    columns |= (static_cast<unsigned>(left + x) < in.width) << x;
#pragma unroll
  for (int y = 0; y < kSize; ++y)
    window.inside[y] = static_cast<unsigned>(top + y) < in.height ? columns : 0;
  return window;
}

// Each lane brings into L2 what its own cell adds to the windows above it and to its left.
template <int kStride>
__device__ void Prefetch(const Depthwise& args, const Window& window) {
#pragma unroll
  for (int i = 0; i < 2 * kStride; ++i) {
    const int y = kSize - 1 - i / kStride;
    const int x = static_cast<int>(threadIdx.x % 4) * kStride + 1 + i % kStride;
    if (i / kStride >= args.y.stride || (window.inside[y] >> x & 1) == 0) continue;
    const __half* cell = window.first + (y * args.in.y_stride + x * args.in.x_stride);
#pragma unroll 1
    for (int channel = 0; channel < args.channels; channel += 2 * kStepChannels)
      PrefetchToCache(cell + channel);
  }
}

// `taps` has the lane's weights, a row of `pitch` for each tap, and then its biases. Each cell's
// results take two words.
template <int kStride>
__device__ void Convolve(const Image& in, const Window& window, int channel, const float4* taps,
                         int pitch, const FixedEpilogue& epilogue,
                         uint32_t (&results)[2 * kStripCells]) {
  uint2 cells[kSize][kSpan<kStride>] = {};
#pragma unroll
  for (int y = 0; y < kSize; ++y) {
    const __half* line = window.first + (y * in.y_stride + channel);
#pragma unroll
    for (int x = 0; x < kSpan<kStride>; ++x) {
      if (window.inside[y] >> x & 1)
        cells[y][x] = *reinterpret_cast<const uint2*>(line + x * in.x_stride);
    }
  }
  const auto element = [](const float4& v, int c) { return reinterpret_cast<const float*>(&v)[c]; };
  float sums[kStripCells * kLaneChannels];
  const float4 bias = taps[kSize * kSize * pitch];
#pragma unroll
  for (int i = 0; i < kStripCells * kLaneChannels; ++i) sums[i] = element(bias, i % kLaneChannels);
#pragma unroll
  for (int tap = 0; tap < kSize * kSize; ++tap) {
    const float4 weights = taps[tap * pitch];
#pragma unroll
    for (int i = 0; i < kStripCells * kLaneChannels; ++i) {
      const uint2& cell = cells[tap / kSize][i / kLaneChannels * kStride + tap % kSize];
      const int c = i % kLaneChannels;
      sums[i] += ElementOf<__half>(c < 2 ? &cell.x : &cell.y, c % 2) * element(weights, c);
    }
  }
  Activate<false>(epilogue, sums, [] {});
  PackHalves(sums, results);
}

template <int kStride>
__global__ void __launch_bounds__(kSeparableThreads, kResident)
    SeparableKernel(const __grid_constant__ Depthwise first,
                    const __grid_constant__ GemmArgs second,
                    const __grid_constant__ Strips strips) {
  extern __shared__ __align__(1024) char shared[];
  const int weight_bytes = second.shape.group_bytes();
  // Under the packed swizzle, two adjacent columns would read the same banks.
  const auto spread = [](int at) { return at ^ at / kChunkBytes % 2 * kChunkBytes / 2; };
  for (int at = threadIdx.x * kUnitBytes; at < weight_bytes; at += kSeparableThreads * kUnitBytes)
    CopyAsync(SharedAddress(shared + spread(at)), static_cast<const char*>(second.weights) + at);
  CommitCopies();
  const int pitch = first.channels / kLaneChannels;
  auto* const taps = reinterpret_cast<float4*>(shared + weight_bytes);
  for (int i = threadIdx.x; i < kSize * kSize * pitch; i += kSeparableThreads)
    taps[i] = reinterpret_cast<const float4*>(first.weights)[i];
  if (const auto* bias = reinterpret_cast<const float4*>(first.epilogue.bias); threadIdx.x < pitch)
    taps[kSize * kSize * pitch + threadIdx.x] = bias != nullptr ? bias[threadIdx.x] : float4{};
  // A thread's operands wait here, two to a step, since registers cannot be indexed.
  uint4* const operands =
      reinterpret_cast<uint4*>(taps + (kSize * kSize + 1) * pitch) + threadIdx.x;
  Window next = WindowOf<kStride>(first, strips, blockIdx.x);
  AwaitCopies<0>();
  __syncthreads();
  AwaitInputs();

  const int lane = threadIdx.x % 4;
  const int quad = threadIdx.x % kWarp / 4;
  const int steps = first.channels / kStepChannels;
#pragma unroll 1
  for (int round = blockIdx.x; round < strips.rounds; round += gridDim.x) {
    const Window window = next;
    next = WindowOf<kStride>(first, strips, round + gridDim.x);
    Prefetch<kStride>(first, next);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      uint32_t a[2 * kStripCells];
      Convolve<kStride>(first.in, window, step * kStepChannels + lane * kLaneChannels,
                        taps + step * 4 + lane, pitch, strips.epilogue, a);
      operands[2 * step * kSeparableThreads] = {a[0], a[2], a[1], a[3]};
      operands[(2 * step + 1) * kSeparableThreads] = {a[4], a[6], a[5], a[7]};
    }

    int rows[kStripCells];
#pragma unroll
    for (int r = 0; r < kStripCells; ++r) rows[r] = r < window.cells ? window.first_row + r : -1;
#pragma unroll 1
    for (int subtile = 0; subtile < second.shape.columns; subtile += kSubtileColumns) {
      const int column = subtile + lane * kVectorSize;
      EpilogueRunner<kStripCells, __half> epilogue(second.epilogue, column,
                                                   second.shape.columns - column);
      epilogue.FetchResidual(rows);
      float sums[2][kSubtileColumns / 2] = {};
#pragma unroll 1
      for (int step = 0; step < steps; ++step) {
        const uint4 a[] = {operands[2 * step * kSeparableThreads],
                           operands[(2 * step + 1) * kSeparableThreads]};
        const char* weights = shared + step / kChunkSteps * PlaneStride(second.shape) +
                              subtile * kChunkBytes + lane % 2 * sizeof(uint2) +
                              spread(Swizzle(quad, step % kChunkSteps * 2 + lane / 2));
#pragma unroll
        for (int n = 0; n < kSubtileColumns / 8; ++n) {
          const uint2 b = *reinterpret_cast<const uint2*>(weights + n * 8 * kChunkBytes);
#pragma unroll
          for (int m = 0; m < 2; ++m)
            Mma<__half>(sums[m] + 4 * n, {a[m].x, a[m].y, a[m].z, a[m].w}, b.x, b.y);
        }
      }
      Floats x[kStripCells];
      TakeSubtile(sums[0], x);
      TakeSubtile(sums[1], x + 2);
      epilogue.FetchAndRun(rows, x);
    }
  }
}

}  // namespace

bool TryLaunchSeparable(const Queue& queue, const Depthwise& first, const GemmArgs& second) {
  // With fewer rows for each multiprocessor, the two kernels are quicker.
  constexpr int kLeastRows = 512;
  constexpr Encoding kHalves = {DType::kFloat16};
  const auto suits = [](const WindowAxis& axis, const WindowAxis& after) {
    return axis.size.value == kSize && axis.stride <= 2 && axis.dilation == 1 &&
           after.size.value == 1 && after.stride == 1 && after.pad == 0 &&
           after.output.value == axis.output.value;
  };
  const std::optional<FixedEpilogue> epilogue = AsFixed(first.epilogue);
  const PackedShape& shape = second.shape;
  if (!epilogue || epilogue->activation.kind == EpilogueArgs::Kind::kGelu || epilogue->rescale ||
      first.epilogue.scale != nullptr || !first.has_finite_weights || !first.in.aligned ||
      first.in.type != kHalves || second.in.type != kHalves || shape.dtype != DType::kFloat16 ||
      second.in.data != first.epilogue.out.data || !suits(first.y, second.y) ||
      !suits(first.x, second.x) || first.channels % kStepChannels != 0 ||
      first.channels > kMostSeparableChannels || second.rows < kLeastRows * queue.multiprocessors) {
    return false;
  }
  const int shared_bytes = static_cast<int>(shape.group_bytes()) +
                           first.channels * ((kSize * kSize + 1) * int{sizeof(float)} +
                                             kSeparableThreads * int{sizeof(__half)});
  if (shared_bytes * kResident > queue.shared_bytes) return false;
  Strips strips = {.of_line = Divisor(Blocks(first.x.output.value, kStripCells)),
                   .backwards = queue.backwards,
                   .epilogue = *epilogue};
  strips.count = first.images * first.y.output.value * strips.of_line.value;
  strips.rounds = Blocks(strips.count, kSeparableThreads / 4);
  const int blocks = std::min(strips.rounds, kResident * queue.multiprocessors);
  StartEither<SeparableKernel<1>, SeparableKernel<2>>(
      first.x.stride == 1, queue, {static_cast<unsigned>(blocks), kSeparableThreads, shared_bytes},
      first, second, strips);
  return true;
}

}  // namespace skiff::cuda
