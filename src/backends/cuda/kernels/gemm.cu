// The implicit GEMM that takes any input, on any device, and the kernel that packs its weights. All
// of a block's threads copy chunks of K into a ring of stages with cp.async, and all of them
// multiply. The im2col matrix exists only in those stages.
#include "backends/cuda/kernels/gemm_tile.cuh"

namespace skiff::cuda {
namespace {

// The first input cell of an output cell's window, or a tap's distance from that cell.
struct Corner {
  int offset;
  int y;
  int x;
};

__device__ Corner CornerOf(const GemmArgs& args, int group, int row) {
  const auto [line, out_x] = Divide(row, args.x.output);
  const auto [image, out_y] = Divide(line, args.y.output);
  const int y = out_y * args.y.stride - args.y.pad;
  const int x = out_x * args.x.stride - args.x.pad;
  return {group * args.group_input_stride + image * args.in.image_stride + y * args.in.y_stride +
              x * args.in.x_stride,
          row < args.rows ? y : INT_MIN / 2, x};
}

// Returns where index k of the K axis lies, relative to a window's corner.
__device__ Corner TapOf(const GemmArgs& args, int k) {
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

// Reads an aligned input in whole units. A thread copies one unit of each of four rows.
template <typename Tile>
class VectorReader {
 public:
  __device__ VectorReader(const GemmArgs& args, int group, int first_row) : args_(args) {
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      corners_[i] = CornerOf(args, group, first_row + threadIdx.x / kUnits + i * kRowStride);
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
          to + i * kRowStride * kChunkBytes,
          static_cast<const T*>(args_.in.data) + (inside ? corners_[i].offset + tap.offset : 0),
          inside);
    }
  }

 private:
  static constexpr int kRowStride = Tile::kThreads / kUnits;
  static constexpr int kCount = Tile::kRows / kRowStride;

  const GemmArgs& args_;
  Corner corners_[kCount];
};

// Reads an input of any strides and of floats or halves, as a first layer needs. A thread has every
// other unit of one row, and the lanes of a warp work out the taps for each other.
template <typename Tile>
class ElementReader {
 public:
  __device__ ElementReader(const GemmArgs& args, int group, int first_row)
      : args_(args), corner_(CornerOf(args, group, first_row + threadIdx.x % Tile::kRows)) {}

  __device__ void Read(int chunk, char* stage) const {
    args_.in.type.dtype == DType::kFloat16 ? ReadAs<__half>(chunk, stage)
                                           : ReadAs<float>(chunk, stage);
  }

 private:
  static constexpr int kUnitSize = kUnitBytes / sizeof(typename Tile::T);

  template <typename Source>
  __device__ void ReadAs(int chunk, char* stage) const {
    const int parity = threadIdx.x / Tile::kRows;
    const int lane = threadIdx.x % kWarp;
    const int first = (chunk * kUnits + parity) * kUnitSize;
    const Corner own = TapOf(args_, first + lane / kUnitSize * 2 * kUnitSize + lane % kUnitSize);
    // Both coordinates fit in one word, because the host keeps windows below 2^15 cells across.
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
      if constexpr (Tile::kNarrow) {
        Vector<__half>::Store(to, 0, {v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]});
      } else {
        *reinterpret_cast<float4*>(to) = {v[0], v[1], v[2], v[3]};
      }
    }
  }

  const GemmArgs& args_;
  Corner corner_;
};

// Reads the packed weights. It skips the columns past the last, whose sums are never stored.
template <typename Tile>
class WeightReader {
 public:
  __device__ WeightReader(const GemmArgs& args, const Position& at)
      : from_(WeightsAt(args, at) + threadIdx.x * kUnitBytes),
        plane_bytes_(PlaneStride(args.shape)),
        columns_(args.shape.padded_columns() - at.column - threadIdx.x / kUnits) {}

  __device__ void Read(int chunk, char* stage) const {
    const uint32_t to = SharedAddress(stage) + Tile::kInputBytes + threadIdx.x * kUnitBytes;
    ForEachUnit(chunk, [&](int at, const char* from) { CopyAsync(to + at, from); });
  }
  __device__ void Prefetch(int chunk) const {
    if (threadIdx.x % kUnits != 0) return;
    ForEachUnit(chunk, [](int, const char* from) { PrefetchToCache(from); });
  }

 private:
  template <typename Visitor>
  __device__ void ForEachUnit(int chunk, Visitor visit) const {
#pragma unroll
    for (int plane = 0; plane < (SKIFF_TURING ? 1 : Tile::kPlanes); ++plane) {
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

// The ring has as many stages as still let two blocks share a multiprocessor: two of one kernel, or
// one that works and one of the next kernel that fetches its weights. Turing has little
// shared memory, and no copies in flight, so it gets the fewest that work.
template <typename Tile>
constexpr int StagesOf(bool turing) {
  if (turing) return 2 + Tile::kOverlap;
  return !Tile::kSmall ? 3 : Tile::kNarrow ? 8 : 6;
}

template <typename Tile, template <typename> class InputReader>
__global__ void __launch_bounds__(Tile::kThreads, Tile::kNarrow && !Tile::kSmall ? 3 : 2)
    GemmKernel(const __grid_constant__ GemmArgs args, const Schedule schedule) {
  constexpr int kStages = StagesOf<Tile>(SKIFF_TURING);
  constexpr int kAhead = kStages - 1 - Tile::kOverlap;  // This many chunks are in flight.
  extern __shared__ __align__(1024) char shared[];
  const Position at = PositionOf<Tile>(schedule, blockIdx.x);
  const int first_chunk = blockIdx.z * schedule.chunks_each;
  const int chunks = min(schedule.chunks_each, args.shape.chunks() - first_chunk);

  const WeightReader<Tile> weights(args, at);
#pragma unroll 1
  for (int i = 0; i < min(chunks, kAhead); ++i)
    weights.Read(first_chunk + i, shared + i * Tile::kStageBytes);
  if (Tile::kSmall && at.row == 0) {
#pragma unroll 1
    for (int i = kAhead; i < chunks; ++i) weights.Prefetch(first_chunk + i);
  }
  const InputReader<Tile> input(args, at.group, at.row);
  TileEpilogue<Tile> epilogue(args, at);
  const SplitK<Tile> split_k(schedule, shared);
  if (split_k.splits() > 1) split_k.Open(args.rows - at.row);

  AwaitInputs();
#pragma unroll 1
  for (int i = 0; i < kAhead; ++i) {
    if (i < chunks) input.Read(first_chunk + i, shared + i * Tile::kStageBytes);
    CommitCopies();
  }
  epilogue.FetchResidual();

  Accumulator<Tile> accumulator;
  int stage = 0;
  int free_stage = kAhead;
#pragma unroll 1
  for (int i = 0; i < chunks; ++i) {
    AwaitCopies<kAhead - 1>();
    accumulator.Publish();
    __syncthreads();
    accumulator.Begin(SharedAddress(shared) + stage * Tile::kStageBytes);
    if (i + kAhead < chunks) {
      input.Read(first_chunk + i + kAhead, shared + free_stage * Tile::kStageBytes);
      weights.Read(first_chunk + i + kAhead, shared + free_stage * Tile::kStageBytes);
    }
    CommitCopies();
    accumulator.End();
    stage = stage + 1 == kStages ? 0 : stage + 1;
    free_stage = free_stage + 1 == kStages ? 0 : free_stage + 1;
  }
  accumulator.Drain();
  if (epilogue.has_rows() && split_k.Combine(accumulator.sums)) epilogue.Run(accumulator.sums);
}

template <typename Tile>
void LaunchTiles(const Queue& queue, const GemmArgs& args, int splits) {
  Schedule schedule = Schedule::For<Tile>(args, splits);
  schedule.backwards = queue.backwards;
  schedule.SetStages<Tile>(std::min(schedule.chunks_each, StagesOf<Tile>(queue.turing)), splits);
  const Grid grid = {dim3(schedule.tiles, 1, splits), Tile::kThreads,
                     schedule.barriers_offset + (splits > 1 ? Barrier::kBytes : 0)};
  if constexpr (sizeof(typename Tile::T) > 1) {
    if (args.gathers()) return Start<GemmKernel<Tile, ElementReader>>(queue, grid, args, schedule);
  }
  Start<GemmKernel<Tile, VectorReader>>(queue, grid, args, schedule);
}

template <typename T>
void LaunchTiles(const Queue& queue, const GemmArgs& args, const Tiling& tiling) {
  tiling.rows == 64 ? LaunchTiles<Tile<T, 64, 32>>(queue, args, tiling.splits)
                    : LaunchTiles<Tile<T, 128, 64>>(queue, args, 1);
}

// A thread makes one unit of each plane.
__global__ void PackKernel(const __grid_constant__ PackWeights args) {
  AwaitInputs();
  const PackedShape& shape = args.shape;
  const int unit = ThreadIndex() % kUnits;
  const int place = ThreadIndex() / kUnits % shape.padded_columns();
  const int column = ColumnAt(place);
  const int slab = ThreadIndex() / kUnits / shape.padded_columns();
  const int group = slab / shape.chunks();
  if (group >= shape.groups) return;
  const int unit_size = kUnitBytes / shape.element_bytes();
  float x[kUnitBytes] = {};
#pragma unroll
  for (int i = 0; i < kUnitBytes; ++i) {
    const int k = (slab % shape.chunks() * kUnits + unit) * unit_size + i;
    if (i >= unit_size || k >= shape.depth || column >= shape.columns) continue;
    const auto [tap, channel] = Divide(k, args.channels);
    x[i] = LoadFloat(args.source, args.source_dtype,
                     group * args.group_stride + column * args.column_stride +
                         tap * args.tap_stride + channel * args.channel_stride);
  }
  const size_t plane_bytes = PlaneStride(shape);
  char* to = static_cast<char*>(args.packed) + slab * plane_bytes * shape.planes() +
             place / kUnits * size_t{kUnits * kChunkBytes} + Swizzle(place % kUnits, unit);
  if (shape.dtype == DType::kInt8) {
    *reinterpret_cast<uint4*>(to) = {PackBytes(x), PackBytes(x + 4), PackBytes(x + 8),
                                     PackBytes(x + 12)};
    return;
  }
  if (shape.dtype == DType::kFloat16)
    return Vector<__half>::Store(to, 0, {x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7]});
#if SKIFF_TURING
  *reinterpret_cast<float4*>(to) = {x[0], x[1], x[2], x[3]};
#else
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    uint32_t high, low;
    SplitTf32(__float_as_uint(x[i]), high, low);
    // The high part of an infinite weight gives only its sign, and must not overflow a product.
    reinterpret_cast<uint32_t*>(to)[i] = isinf(x[i]) ? __float_as_uint(copysignf(1, x[i])) : high;
    reinterpret_cast<uint32_t*>(to + plane_bytes)[i] = isfinite(x[i]) ? RoundToTf32(low) : low;
  }
#endif
}

__global__ void FenceKernel() {
#if SKIFF_HOPPER
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

}  // namespace

void Launch(const Queue& queue, Fence) {
  if (queue.hopper) Start<FenceKernel>(queue, {1, 1});
}

void Launch(const Queue& queue, const PackWeights& args) {
  const PackedShape& shape = args.shape;
  const int64_t units = int64_t{shape.groups} * shape.chunks() * shape.padded_columns() * kUnits;
  Start<PackKernel>(queue, ThreadEach(queue, units), args);
}

void Launch(const Queue& queue, const GemmArgs& args, const Tiling& tiling) {
  if (tiling.uses_tma) return LaunchTmaGemm(queue, args, tiling);
  WithElementType(args.shape.dtype, [&]<typename T>(T) { LaunchTiles<T>(queue, args, tiling); });
}

}  // namespace skiff::cuda
