// Convolutions and matrix products. A block streams chunks of the depth through a ring of stages in
// shared memory, and then passes its sums through shared memory again, so that each thread finishes
// whole vectors of a row. The blocks of a cluster share one tile's depth.
#include <algorithm>

#include "backends/cuda/kernels/tail.cuh"
#include "backends/cuda/kernels/tensor_core.cuh"

namespace skiff::cuda {
namespace {

constexpr int kUnits = kChunkBytes / kUnitBytes;
constexpr int kSteps = kUnits / 2;  // Tensor-core instructions along a chunk.

// Spreads a column of units over all the banks.
__device__ int Swizzle(int row, int unit) {
  return row * kChunkBytes + (unit ^ row % kUnits) * kUnitBytes;
}

template <typename Element, int kTileRows, int kTileColumns, int kRing>
struct Tile {
  using T = Element;
  static constexpr int kRows = kTileRows;
  static constexpr int kColumns = kTileColumns;
  static constexpr int kStages = kRing;
  static constexpr bool kHalf = sizeof(T) == 2;
  static constexpr bool kSmall = kRows == 64;  // Built for latency, not for throughput.
  static constexpr int kThreads = 2 * kRows;   // A warp has 16 rows.
  static constexpr int kPlanes = kHalf ? 1 : 2;
  static constexpr int kInputBytes = kRows * kChunkBytes;
  static constexpr int kPlaneBytes = kColumns * kChunkBytes;
  static constexpr int kStageBytes = kInputBytes + kPlanes * kPlaneBytes;
  // Chunks whose products still run while the next one's begin, and chunks that are being copied.
  static constexpr int kOverlap = kHalf && kSmall ? 1 : 0;
  static constexpr int kAhead = kStages - 1 - kOverlap;
  static constexpr int kSumPitch = kColumns + 8;
  static constexpr int kSumBytes = kRows * kSumPitch * sizeof(float);
  static constexpr int kFinishRows = kColumns == 128 ? 4 : 2;
  static constexpr int kResident = kSmall || !kHalf || kColumns == 128 ? 2 : 3;
};

struct Schedule {
  Divisor column_tiles;
  Divisor row_tiles;
  int chunks_each = 0;  // For a block of the cluster.
  int sums_offset = 0;  // In shared memory.
};

// ---- Reading the input

// The first cell of an output cell's window.
struct Corner {
  int offset;
  int y;
  int x;
};

__device__ Corner CornerOf(const ProductArgs& args, int group, int row) {
  const auto [line, out_x] = Divide(row, args.x.output);
  const auto [image, out_y] = Divide(line, args.y.output);
  const int y = out_y * args.y.stride - args.y.pad;
  const int x = out_x * args.x.stride - args.x.pad;
  return {group * args.group_input_step + image * args.in.image_stride + y * args.in.y_stride +
              x * args.in.x_stride,
          row < args.rows ? y : INT_MIN / 2, x};
}

// Index k of the depth, relative to a corner.
__device__ Corner TapOf(const ProductArgs& args, int k) {
  const auto [tap, channel] = Divide(k, args.channels);
  const auto [tap_y, tap_x] = Divide(tap, args.x.size);
  const int y = tap_y * args.y.dilation;
  const int x = tap_x * args.x.dilation;
  return {y * args.in.y_stride + x * args.in.x_stride + channel * args.in.channel_stride,
          k < args.shape.depth ? y : INT_MIN / 2, x};
}

__device__ bool IsInside(const Image& in, const Corner& corner, const Corner& tap) {
  return static_cast<unsigned>(corner.y + tap.y) < in.height &&
         static_cast<unsigned>(corner.x + tap.x) < in.width;
}

// Copies whole units. A thread has one unit of each of four rows.
template <typename Tile>
class VectorReader {
 public:
  __device__ VectorReader(const ProductArgs& args, int group, int first_row) : args_(args) {
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      corners_[i] = CornerOf(args, group, first_row + threadIdx.x / kUnits + i * kRowStep);
  }

  __device__ void Read(int chunk, char* stage) const {
    using T = typename Tile::T;
    const int unit = threadIdx.x % kUnits;
    const Corner tap = TapOf(args_, (chunk * kUnits + unit) * (kUnitBytes / sizeof(T)));
    const uint32_t to = SharedAddress(stage) + Swizzle(threadIdx.x / kUnits, unit);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const bool inside = IsInside(args_.in, corners_[i], tap);
      CopyAsync(
          to + i * kRowStep * kChunkBytes,
          static_cast<const T*>(args_.in.data) + (inside ? corners_[i].offset + tap.offset : 0),
          inside);
    }
  }

 private:
  static constexpr int kRowStep = Tile::kThreads / kUnits;
  static constexpr int kCount = Tile::kRows / kRowStep;

  const ProductArgs& args_;
  Corner corners_[kCount];
};

// Reads any strides and either type, as a first layer needs. A thread has every other unit of one
// row, and the lanes of a warp work out the taps for each other.
template <typename Tile>
class ElementReader {
 public:
  __device__ ElementReader(const ProductArgs& args, int group, int first_row)
      : args_(args), corner_(CornerOf(args, group, first_row + threadIdx.x % Tile::kRows)) {}

  __device__ void Read(int chunk, char* stage) const {
    args_.in.half ? ReadAs<__half>(chunk, stage) : ReadAs<float>(chunk, stage);
  }

 private:
  static constexpr int kUnitSize = kUnitBytes / sizeof(typename Tile::T);

  template <typename Source>
  __device__ void ReadAs(int chunk, char* stage) const {
    const int parity = threadIdx.x / Tile::kRows;
    const int lane = threadIdx.x % kWarp;
    const int first = (chunk * kUnits + parity) * kUnitSize;
    const Corner own = TapOf(args_, first + lane / kUnitSize * 2 * kUnitSize + lane % kUnitSize);
    // Both coordinates in one word; the host keeps windows below 2^15 cells across.
    const int own_cell = own.y < 0 ? -1 : own.y << 16 | own.x;
    Source x[kUnits / 2][kUnitSize] = {};
#pragma unroll
    for (int i = 0; i < kUnits / 2; ++i) {
      if (first + 2 * i * kUnitSize >= args_.shape.depth) break;
#pragma unroll
      for (int j = 0; j < kUnitSize; ++j) {
        const int cell = __shfl_sync(kWholeWarp, own_cell, i * kUnitSize + j);
        const int offset = __shfl_sync(kWholeWarp, own.offset, i * kUnitSize + j);
        if (cell >= 0 && IsInside(args_.in, corner_, {offset, cell >> 16, cell & 0xffff}))
          x[i][j] = static_cast<const Source*>(args_.in.data)[corner_.offset + offset];
      }
    }
#pragma unroll
    for (int i = 0; i < kUnits / 2; ++i) {
      char* to = stage + Swizzle(threadIdx.x % Tile::kRows, 2 * i + parity);
      const Source* v = x[i];
      if constexpr (Tile::kHalf) {
        Vector<__half>::Store(to, 0, {v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]});
      } else {
        *reinterpret_cast<float4*>(to) = {v[0], v[1], v[2], v[3]};
      }
    }
  }

  const ProductArgs& args_;
  Corner corner_;
};

// Columns past the last are left as they are: their sums are never stored.
template <typename Tile>
class WeightReader {
 public:
  __device__ WeightReader(const ProductArgs& args, int group, int first_column)
      : from_(static_cast<const char*>(args.weights) + group * args.shape.group_bytes() +
              first_column * size_t{kChunkBytes} + threadIdx.x * kUnitBytes),
        plane_bytes_(args.shape.padded_columns() * size_t{kChunkBytes}),
        columns_(args.shape.padded_columns() - first_column - threadIdx.x / kUnits) {}

  __device__ void Read(int chunk, char* stage) const {
    const uint32_t to = SharedAddress(stage) + Tile::kInputBytes + threadIdx.x * kUnitBytes;
    ForEachUnit(chunk, [&](int at, const char* from) { CopyAsync(to + at, from); });
  }
  __device__ void PrefetchToCache(int chunk) const {
    if (threadIdx.x % kUnits != 0) return;
    ForEachUnit(
        chunk, [](int, const char* from) { asm volatile("prefetch.global.L2 [%0];" ::"l"(from)); });
  }

 private:
  template <typename Visitor>
  __device__ void ForEachUnit(int chunk, Visitor visit) const {
#pragma unroll
    for (int plane = 0; plane < Tile::kPlanes; ++plane) {
      const char* from = from_ + (chunk * Tile::kPlanes + plane) * plane_bytes_;
#pragma unroll
      for (int column = 0; column < Tile::kColumns; column += Tile::kThreads / kUnits) {
        if (column < columns_)
          visit(plane * Tile::kPlaneBytes + column * kChunkBytes, from + column * kChunkBytes);
      }
    }
  }

  const char* from_;
  size_t plane_bytes_;
  int columns_;
};

// ---- Multiplying a chunk

// The warp's 16 rows of the input.
__device__ void LoadInputFragment(uint32_t stage, int step, Fragment& a) {
  const int lane = threadIdx.x % kWarp;
  LoadFragment(stage + Swizzle(threadIdx.x / kWarp * 16 + lane % 16, 2 * step + lane / 16), a);
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

template <typename Tile>
struct Accumulator {
  float sums[Tile::kColumns / 2] = {};
  float part[Tile::kHalf ? 1 : Tile::kColumns / 2] = {};

  // Makes this thread's writes to a stage visible to the tensor cores.
  __device__ static void Publish() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

  __device__ void Begin(uint32_t stage) {
    constexpr int kAdvance = 2;  // A descriptor counts units.
    const uint64_t b = DescribeTile(stage + Tile::kInputBytes);
    if constexpr (Tile::kHalf) {
      const uint64_t a = DescribeTile(stage + threadIdx.x / 128 * 64 * kChunkBytes);
      BeginGroupProducts();
#pragma unroll
      for (int s = 0; s < kSteps; ++s) MultiplyGroup(sums, a + s * kAdvance, b + s * kAdvance);
    } else {
      Fragment high[kSteps];
      Fragment low[kSteps];
#pragma unroll
      for (int s = 0; s < kSteps; ++s) {
        Fragment a;
        LoadInputFragment(stage, s, a);
        Split(a, high[s], low[s]);
      }
      // The small terms come first, while the sum is small too.
      const uint64_t b_low = b + Tile::kPlaneBytes / kUnitBytes;
      BeginGroupProducts();
      MultiplyGroup<0>(part, low[0], b);
#pragma unroll
      for (int s = 1; s < kSteps; ++s) MultiplyGroup<1>(part, low[s], b + s * kAdvance);
#pragma unroll
      for (int s = 0; s < kSteps; ++s) MultiplyGroup<1>(part, high[s], b_low + s * kAdvance);
#pragma unroll
      for (int s = 0; s < kSteps; ++s) MultiplyGroup<1>(part, high[s], b + s * kAdvance);
    }
    CommitGroupProducts();
  }

  __device__ void End() {
    if constexpr (Tile::kHalf) {
      AwaitGroupProducts<Tile::kOverlap>(sums);
    } else {
      AwaitGroupProducts<0>(part);
#pragma unroll
      for (int i = 0; i < Tile::kColumns / 2; ++i) sums[i] += part[i];
    }
  }

  __device__ void Drain() {
    if constexpr (Tile::kOverlap > 0) AwaitGroupProducts<0>(sums);
  }
};

#else

template <typename Tile>
struct Accumulator {
  float sums[Tile::kColumns / 2] = {};

  __device__ static void Publish() {}

  __device__ void Begin(uint32_t stage) {
    const int lane = threadIdx.x % kWarp;
#pragma unroll 1
    for (int s = 0; s < kSteps; ++s) {
      Fragment a, high, low;
      LoadInputFragment(stage, s, a);
      if constexpr (!Tile::kHalf) Split(a, high, low);
#pragma unroll
      for (int column = 0; column < Tile::kColumns; column += 16) {
        const uint32_t at = stage + Tile::kInputBytes +
                            Swizzle(column + lane / 16 * 8 + lane % 8, 2 * s + lane / 8 % 2);
        Fragment b, b_low;
        LoadFragment(at, b);
        if constexpr (!Tile::kHalf) LoadFragment(at + Tile::kPlaneBytes, b_low);
#pragma unroll
        for (int i = 0; i < 4; i += 2) {
          float* to = sums + column / 2 + 2 * i;
          if constexpr (Tile::kHalf) {
            MultiplyWarp<__half>(to, a, b[i], b[i + 1]);
          } else {
            MultiplyWarp(to, high, low, b + i, b_low + i);
          }
        }
      }
    }
  }
  __device__ void End() {}
  __device__ void Drain() {}
};

#endif

// ---- Finishing a tile

__device__ void ArriveInCluster() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive.aligned;" ::: "memory");
#endif
}
__device__ void AwaitCluster() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
#endif
}

// Each block of a cluster finishes an equal share of the rows, and is sent the others' sums of
// them: those of block b land `b` shares down.
template <typename Tile>
__device__ void SendSums(const float* sums, float* staging, int share) {
  const int lane = threadIdx.x % kWarp;
#pragma unroll
  for (int lower = 0; lower < 2; ++lower) {
    const int row = threadIdx.x / kWarp * 16 + lower * 8 + lane / 4;
    const int at = (blockIdx.z * share + (row & (share - 1))) * Tile::kSumPitch + lane % 4 * 2;
    const auto send = [&](float* to) {
#pragma unroll
      for (int i = 0; i < Tile::kColumns / 8; ++i) {
        *reinterpret_cast<float2*>(to + at + 8 * i) = {sums[4 * i + 2 * lower],
                                                       sums[4 * i + 2 * lower + 1]};
      }
    };
#if __CUDA_ARCH__ >= 900
    if (Tile::kSmall && gridDim.z > 1) {
      send(static_cast<float*>(__cluster_map_shared_rank(staging, row * gridDim.z / Tile::kRows)));
      continue;
    }
#endif
    send(staging);
  }
}

template <typename Tile, template <typename> class InputReader>
__global__ void __launch_bounds__(Tile::kThreads, Tile::kResident)
    ProductKernel(const __grid_constant__ ProductArgs args, const Schedule schedule) {
  extern __shared__ __align__(1024) char shared[];
  const int splits = Tile::kSmall ? gridDim.z : 1;
  if (splits > 1) ArriveInCluster();  // A block can be sent sums only once it has started.

  const auto [tile_line, column_tile] = Divide(blockIdx.x, schedule.column_tiles);
  const auto [group, row_tile] = Divide(tile_line, schedule.row_tiles);
  const int first_row = row_tile * Tile::kRows;
  const int first_column = column_tile * Tile::kColumns;
  const int first_chunk = blockIdx.z * schedule.chunks_each;
  const int chunks = min(schedule.chunks_each, args.shape.chunks() - first_chunk);

  const WeightReader<Tile> weights(args, group, first_column);
#pragma unroll 1
  for (int i = 0; i < min(chunks, Tile::kAhead); ++i)
    weights.Read(first_chunk + i, shared + i * Tile::kStageBytes);
  if (Tile::kSmall && row_tile == 0) {
#pragma unroll 1
    for (int i = Tile::kAhead; i < chunks; ++i) weights.PrefetchToCache(first_chunk + i);
  }
  const InputReader<Tile> input(args, group, first_row);

  // In each pass, a thread finishes kFinishRows rows of the block's share.
  constexpr int kRowThreads = Tile::kColumns / kLanes;
  constexpr int kRowStep = Tile::kThreads / kRowThreads;
  const int share = Tile::kRows >> (__ffs(splits) - 1);
  const int own_column = threadIdx.x % kRowThreads * kLanes;
  const int share_start = first_row + blockIdx.z * share;
  const int share_rows = min(share, args.rows - share_start);
  const int row_base = group * args.group_row_step + share_start;
  Finisher<Tile::kFinishRows, typename Tile::T> finisher(
      args.tail, group * args.group_column_step + first_column + own_column,
      args.shape.columns - first_column - own_column);
  int rows[Tile::kFinishRows];
  const auto begin_pass = [&](int own_row) {
#pragma unroll
    for (int r = 0; r < Tile::kFinishRows; ++r)
      rows[r] = own_row + r * kRowStep < share_rows ? row_base + own_row + r * kRowStep : -1;
    finisher.FetchResidual(rows);
  };
  int own_row = threadIdx.x / kRowThreads;
  if (Tile::kSmall) finisher.FetchConstants();

  AwaitInputs();
#pragma unroll 1
  for (int i = 0; i < Tile::kAhead; ++i) {
    if (i < chunks) input.Read(first_chunk + i, shared + i * Tile::kStageBytes);
    CommitCopies();
  }
  if (Tile::kSmall) begin_pass(own_row);

  Accumulator<Tile> accumulator;
  int stage = 0;
  int free_stage = Tile::kAhead;
#pragma unroll 1
  for (int i = 0; i < chunks; ++i) {
    AwaitCopies<Tile::kAhead - 1>();
    accumulator.Publish();
    __syncthreads();
    accumulator.Begin(SharedAddress(shared) + stage * Tile::kStageBytes);
    if (i + Tile::kAhead < chunks) {
      input.Read(first_chunk + i + Tile::kAhead, shared + free_stage * Tile::kStageBytes);
      weights.Read(first_chunk + i + Tile::kAhead, shared + free_stage * Tile::kStageBytes);
    }
    CommitCopies();
    accumulator.End();
    stage = stage + 1 == Tile::kStages ? 0 : stage + 1;
    free_stage = free_stage + 1 == Tile::kStages ? 0 : free_stage + 1;
  }
  accumulator.Drain();

  if (!Tile::kSmall) {
    finisher.FetchConstants();
    begin_pass(own_row);
  }
  auto* staging = reinterpret_cast<float*>(shared + schedule.sums_offset);
  splits > 1 ? AwaitCluster() : __syncthreads();
  SendSums<Tile>(accumulator.sums, staging, share);
  if (splits > 1) ArriveInCluster();
  splits > 1 ? AwaitCluster() : __syncthreads();

#pragma unroll 1
  while (own_row < share_rows) {
    Lanes x[Tile::kFinishRows];
#pragma unroll
    for (int r = 0; r < Tile::kFinishRows; ++r) {
      const int at = min(own_row + r * kRowStep, share - 1) * Tile::kSumPitch + own_column;
      Vector<float>::Load(staging, at).Unpack(x[r]);
      if (rows[r] < 0) continue;
#pragma unroll 1
      for (int split = 1; split < splits; ++split) {
        Lanes y;
        Vector<float>::Load(staging, at + split * share * Tile::kSumPitch).Unpack(y);
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) x[r][lane] += y[lane];
      }
    }
    finisher.Finish(rows, x);
    own_row += Tile::kFinishRows * kRowStep;
    if (own_row < share_rows) begin_pass(own_row);
  }
}

template <typename Tile, template <typename> class InputReader = VectorReader>
void LaunchTiles(const Queue& queue, const ProductArgs& args, int splits) {
  Schedule schedule = {Divisor(Blocks(args.shape.columns, Tile::kColumns)),
                       Divisor(Blocks(args.rows, Tile::kRows)),
                       Blocks(args.shape.chunks(), splits)};
  const int ring_bytes = std::min(schedule.chunks_each, Tile::kStages) * Tile::kStageBytes;
  // Sums from other blocks arrive while this one still uses its stages.
  schedule.sums_offset = splits > 1 ? ring_bytes : 0;
  const int tiles = schedule.column_tiles.value * schedule.row_tiles.value * args.shape.groups;
  const bool may_split = Tile::kSmall && queue.has_clusters;
  Start(queue, ProductKernel<Tile, InputReader>,
        {dim3(tiles, 1, splits), Tile::kThreads,
         std::max(ring_bytes, schedule.sums_offset + Tile::kSumBytes),
         Tile::kStages * Tile::kStageBytes + (may_split ? Tile::kSumBytes : 0)},
        args, schedule);
}

// A thread makes one unit of each plane.
__global__ void PackKernel(const __grid_constant__ PackWeights args) {
  AwaitInputs();
  const PackedShape& shape = args.shape;
  const int unit = ThreadIndex() % kUnits;
  const int column = ThreadIndex() / kUnits % shape.padded_columns();
  const int slab = ThreadIndex() / kUnits / shape.padded_columns();
  const int group = slab / shape.chunks();
  if (group >= shape.groups) return;
  const int unit_size = shape.half ? 8 : 4;
  Lanes x = {};
#pragma unroll
  for (int i = 0; i < kLanes; ++i) {
    const int k = (slab % shape.chunks() * kUnits + unit) * unit_size + i;
    if (i >= unit_size || k >= shape.depth || column >= shape.columns) continue;
    const auto [tap, channel] = Divide(k, args.channels);
    x[i] = LoadFloat(args.source, args.source_half,
                     group * args.group_stride + column * args.column_stride +
                         tap * args.tap_stride + channel * args.channel_stride);
  }
  const size_t plane_bytes = shape.padded_columns() * size_t{kChunkBytes};
  char* to = static_cast<char*>(args.packed) + slab * plane_bytes * (shape.half ? 1 : 2) +
             column / kUnits * size_t{kUnits * kChunkBytes} + Swizzle(column % kUnits, unit);
  if (shape.half) return Vector<__half>::Store(to, 0, x);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    uint32_t high, low;
    Split(__float_as_uint(x[i]), high, low);
    reinterpret_cast<uint32_t*>(to)[i] = high;
    reinterpret_cast<uint32_t*>(to + plane_bytes)[i] = x[i] == x[i] ? RoundToTf32(low) : low;
  }
}

__global__ void FenceKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

}  // namespace

void Launch(const Queue& queue, Fence) {
  if (queue.has_clusters) Enqueue(queue, reinterpret_cast<void*>(FenceKernel), {1, 1}, nullptr);
}

void Launch(const Queue& queue, const PackWeights& args) {
  const PackedShape& shape = args.shape;
  const int64_t units = int64_t{shape.groups} * shape.chunks() * shape.padded_columns() * kUnits;
  Start(queue, PackKernel, ThreadEach(queue, units), args);
}

// The rings are as long as lets two blocks share a multiprocessor: two of one kernel, or one that
// works and one of the next kernel that fetches its weights.
void Launch(const Queue& queue, const ProductArgs& args, const Tiling& tiling) {
  const auto [rows, columns, splits] = tiling;
  if (args.shape.half) {
    using Narrow = Tile<__half, 64, 32, 8>;
    using Tall = Tile<__half, 128, 64, 3>;
    if (args.gathers()) {
      return rows == 64 ? LaunchTiles<Narrow, ElementReader>(queue, args, splits)
                        : LaunchTiles<Tall, ElementReader>(queue, args, 1);
    }
    if (columns == 32) return LaunchTiles<Narrow>(queue, args, splits);
    if (rows == 64) return LaunchTiles<Tile<__half, 64, 64, 5>>(queue, args, splits);
    if (columns == 64) return LaunchTiles<Tall>(queue, args, 1);
    return LaunchTiles<Tile<__half, 128, 128, 3>>(queue, args, 1);
  }
  using Narrow = Tile<float, 64, 32, 6>;
  using Tall = Tile<float, 128, 64, 3>;
  if (args.gathers()) {
    return rows == 64 ? LaunchTiles<Narrow, ElementReader>(queue, args, splits)
                      : LaunchTiles<Tall, ElementReader>(queue, args, 1);
  }
  if (columns == 32) return LaunchTiles<Narrow>(queue, args, splits);
  if (rows == 64) return LaunchTiles<Tile<float, 64, 64, 3>>(queue, args, splits);
  LaunchTiles<Tall>(queue, args, 1);
}

}  // namespace skiff::cuda
