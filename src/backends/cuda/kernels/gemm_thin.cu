// The implicit GEMM of halves or int8 for layers with many rows, and few columns or a short K.
// Tiles would be mostly padding there. Instead all the weights stay in shared memory, and each warp
// loads its rows straight into MMA fragments, through the L1 cache, with no barriers.
//
// A lane loads whole 16-byte units, so the order of K within an MMA is not the usual one. The
// weights are loaded in the same order, which leaves the sums as they are.
#include "backends/cuda/kernels/gemm_tile.cuh"

namespace skiff::cuda {
namespace {

constexpr int kMostWarps = 16;
constexpr int kLaneRows = 4;   // A warp has kWarp rows, of which each lane loads this many.
constexpr int kStepUnits = 4;  // A step along K has a unit for each lane of a row.
constexpr int kBatch = 2;      // The loads of this many steps are in flight together.
constexpr int kMostWindow = 15;
constexpr int kColumnBits = kMostWindow + 1;

struct ThinSchedule {
  int steps = 0;
  int blocks_of_rows = 0;
  bool backwards = false;
};

// A window's first input cell, or a unit's distance from that cell. `taps` has a bit for each line
// of the window, and from kColumnBits on one for each column: all that lie inside the image, or the
// unit's own two.
struct Reach {
  int offset;
  uint32_t taps;
};

__device__ uint32_t TapsInside(const WindowAxis& axis, int first, unsigned extent) {
  uint32_t taps = 0;
#pragma unroll 1
  for (int i = 0; i < axis.size.value; ++i)
    taps |= static_cast<uint32_t>(static_cast<unsigned>(first + i * axis.dilation) < extent) << i;
  return taps;
}

__device__ Reach ReachOfRow(const GemmArgs& args, int row) {
  if (row < 0 || row >= args.rows) return {};
  const Image& in = args.in;
  const auto [line, out_x] = Divide(row, args.x.output);
  const auto [image, out_y] = Divide(line, args.y.output);
  const int y = out_y * args.y.stride - args.y.pad;
  const int x = out_x * args.x.stride - args.x.pad;
  return {image * in.image_stride + y * in.y_stride + x * in.x_stride,
          TapsInside(args.y, y, in.height) | TapsInside(args.x, x, in.width) << kColumnBits};
}

// The unit starts at index k of the K axis.
__device__ Reach ReachOfUnit(const GemmArgs& args, int k) {
  if (k >= args.shape.depth) return {0, ~0U};
  const auto [tap, channel] = Divide(k, args.channels);
  const auto [y, x] = Divide(tap, args.x.size);
  return {y * args.y.dilation * args.in.y_stride + x * args.x.dilation * args.in.x_stride + channel,
          1U << y | 1U << kColumnBits << x};
}

__device__ bool Reaches(const Reach& row, const Reach& unit) {
  return (unit.taps & ~row.taps) == 0;
}

// Zeroes all but the first `count` halves of each unit.
__device__ void KeepFirst(int count, uint4 (&units)[kLaneRows]) {
  const auto mask = [&](int first) {
    return count > first + 1 ? ~0U : count > first ? 0xffffU : 0;
  };
#pragma unroll
  for (uint4& u : units) u = {u.x & mask(0), u.y & mask(2), u.z & mask(4), u.w & mask(6)};
}

template <typename T>
__global__ void __launch_bounds__(kMostWarps* kWarp, 1)
    ThinGemmKernel(const __grid_constant__ GemmArgs args, const ThinSchedule schedule) {
  constexpr int kUnitSize = kUnitBytes / sizeof(T);
  extern __shared__ __align__(1024) char shared[];
  const int plane_bytes = PlaneStride(args.shape);
  const int weight_bytes = args.shape.group_bytes();
  // Under the packed swizzle, two adjacent columns would read the same banks. Every other column
  // therefore trades its two halves.
  const auto spread = [](int at) { return at ^ at / kChunkBytes % 2 * kChunkBytes / 2; };
  for (int at = threadIdx.x * kUnitBytes; at < weight_bytes; at += blockDim.x * kUnitBytes)
    CopyAsync(SharedAddress(shared + spread(at)), static_cast<const char*>(args.weights) + at);
  CommitCopies();
  auto* const units = reinterpret_cast<Reach*>(shared + weight_bytes);
  const int unit_count = Blocks(schedule.steps, kBatch) * kBatch * kStepUnits;
  for (int unit = threadIdx.x; unit < unit_count; unit += blockDim.x)
    units[unit] = ReachOfUnit(args, unit * kUnitSize);
  const int lane = threadIdx.x % kWarp;
  const int quad = lane / kStepUnits;
  const int own_unit = lane % kStepUnits;
  const auto first_row_of = [&](int block) {
    const int index = schedule.backwards ? schedule.blocks_of_rows - 1 - block : block;
    return static_cast<int>(index * blockDim.x + threadIdx.x - lane);
  };
  const auto* const in = static_cast<const T*>(args.in.data);
  Reach next = ReachOfRow(args, first_row_of(blockIdx.x) + lane);
  AwaitCopies<0>();
  __syncthreads();
  AwaitInputs();

#pragma unroll 1
  for (int block = blockIdx.x; block < schedule.blocks_of_rows; block += gridDim.x) {
    const int first_row = first_row_of(block);
    Reach reaches[kLaneRows];
    int rows[kLaneRows];
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      reaches[r] = {__shfl_sync(kWholeWarp, next.offset, quad + 8 * r),
                    __shfl_sync(kWholeWarp, next.taps, quad + 8 * r)};
      rows[r] = first_row + quad + 8 * r < args.rows ? first_row + quad + 8 * r : -1;
    }
    // The last tap of each of the warp's next windows, and its residual, go to L2 meanwhile.
    next = ReachOfRow(args, first_row_of(block + gridDim.x) + lane);
    if (const Matrix& residual = args.epilogue.residual;
        residual.data != nullptr && next.taps != 0) {
      const int at = OffsetOfResidual(args.epilogue, first_row_of(block + gridDim.x) + lane, 0);
#pragma unroll 1
      for (int column = 0; column < args.shape.columns; column += kSubtileColumns)
        PrefetchToCache(static_cast<const char*>(residual.data) +
                        int64_t{at + column} * residual.type.bytes());
    }
    const Reach last = units[(args.shape.depth - 1) / kUnitSize];
    if (Reaches(next, last)) {
#pragma unroll 1
      for (int back = 0; back < args.channels.value; back += kChunkBytes / sizeof(T))
        PrefetchToCache(in + (next.offset + last.offset - back));
    }

#pragma unroll 1
    for (int subtile = 0; subtile < args.shape.columns; subtile += kSubtileColumns) {
      const int column = subtile + own_unit * kVectorSize;
      EpilogueRunner<kLaneRows, T> epilogue(args.epilogue, column, args.shape.columns - column);
      epilogue.FetchResidual(rows);
      SumOf<T> sums[2][kSubtileColumns / 2] = {};
#pragma unroll 1
      for (int step = 0; step < schedule.steps; step += kBatch) {
        uint4 a[kBatch][kLaneRows] = {};
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          const Reach unit = units[(step + i) * kStepUnits + own_unit];
#pragma unroll
          for (int r = 0; r < kLaneRows; ++r) {
            if (Reaches(reaches[r], unit))
              a[i][r] = *reinterpret_cast<const uint4*>(in + (reaches[r].offset + unit.offset));
          }
        }
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          if (step + i >= schedule.steps) break;
          const int unit = i * kStepUnits + own_unit;
          if (sizeof(T) == 2 && !args.in.aligned)
            KeepFirst(args.shape.depth - (step * kStepUnits + unit) * kVectorSize, a[i]);
          const char* weights = shared + step / kBatch * plane_bytes + subtile * kChunkBytes +
                                spread(Swizzle(quad, unit));
#pragma unroll
          for (int n = 0; n < kSubtileColumns / 8; ++n) {
            const uint4 b = *reinterpret_cast<const uint4*>(weights + n * 8 * kChunkBytes);
#pragma unroll
            for (int m = 0; m < 2; ++m) {
              const uint4& upper = a[i][2 * m];
              const uint4& lower = a[i][2 * m + 1];
              Mma<T>(sums[m] + 4 * n, {upper.x, lower.x, upper.y, lower.y}, b.x, b.y);
              Mma<T>(sums[m] + 4 * n, {upper.z, lower.z, upper.w, lower.w}, b.z, b.w);
            }
          }
        }
      }
      Floats x[kLaneRows];
      TakeSubtile(sums[0], x);
      TakeSubtile(sums[1], x + 2);
      epilogue.FetchAndRun(rows, x);
    }
  }
}
static_assert(kBatch * kStepUnits == kUnits, "a batch of steps is one chunk of the weights");

}  // namespace

bool TryLaunchThinGemm(const Queue& queue, const GemmArgs& args) {
  // These limits were measured against the tiled kernels on an H100.
  constexpr int kMostDepth = 48;
  constexpr int kLeastRows = 128;  // It counts for each multiprocessor.
  constexpr size_t kMostWeightBytes = 60 << 10;
  const PackedShape& shape = args.shape;
  const bool has_one_tap = args.y.size.value * args.x.size.value == 1;
  if (shape.dtype == DType::kFloat32 || args.in.type.dtype != shape.dtype || shape.groups != 1 ||
      shape.depth == 0 || !(has_one_tap ? args.in.cells_aligned : args.in.aligned) ||
      (shape.columns > kSubtileColumns && shape.depth > kMostDepth) ||
      shape.group_bytes() > kMostWeightBytes || args.rows < kLeastRows * queue.multiprocessors ||
      std::max(args.y.size.value, args.x.size.value) > kMostWindow) {
    return false;
  }
  // A block has as few warps as still need no more rounds, so that the last round is full too.
  const int warps_of_each = Blocks(args.rows, kWarp * queue.multiprocessors);
  const int threads = Blocks(warps_of_each, Blocks(warps_of_each, kMostWarps)) * kWarp;
  const ThinSchedule schedule = {
      Blocks(shape.depth * shape.element_bytes(), kStepUnits * kUnitBytes),
      Blocks(args.rows, threads), queue.backwards};
  const size_t shared_bytes = shape.group_bytes() + sizeof(Reach) * kUnits * shape.chunks();
  StartEither<ThinGemmKernel<int8_t>, ThinGemmKernel<__half>>(
      shape.dtype == DType::kInt8, queue,
      {static_cast<unsigned>(std::min(schedule.blocks_of_rows, queue.multiprocessors)),
       static_cast<unsigned>(threads), static_cast<int>(shared_bytes)},
      args, schedule);
  return true;
}

}  // namespace skiff::cuda
