// What the GEMM kernels share: a block's tile of the result, the multiplication of one chunk of K
// from a stage in shared memory, split-K, and the tile's epilogue.
#pragma once

#include "backends/cuda/kernels/barrier.cuh"
#include "backends/cuda/kernels/epilogue.cuh"
#include "backends/cuda/kernels/tensor_core.cuh"

namespace skiff::cuda {

inline constexpr int kUnits = kChunkBytes / kUnitBytes;
inline constexpr int kMmasPerChunk = kUnits / 2;  // An MMA instruction is two units deep.

// Returns a unit's offset under the 128-byte swizzle, which spreads a column of units over all the
// banks of shared memory.
__device__ inline int Swizzle(int row, int unit) {
  return row * kChunkBytes + (unit ^ row % kUnits) * kUnitBytes;
}

// The weights' columns are shuffled within each subtile, so that the sums that the tensor cores
// leave with a thread are those of kVectorSize adjacent columns. Returns the column that lies at
// `place`.
__device__ inline int ColumnAt(int place) {
  return place / kSubtileColumns * kSubtileColumns + place / 2 % 4 * 8 + place / 8 % 4 * 2 +
         place % 2;
}

// Sorts a thread's sums for one subtile into its two rows of adjacent columns.
template <typename Sum>
__device__ void TakeSubtile(const Sum* sums, Floats* x) {
#pragma unroll
  for (int i = 0; i < kSubtileColumns / 2; ++i) x[i / 2 % 2][i / 4 * 2 + i % 2] = sums[i];
}

template <typename Element, int kTileRows, int kTileColumns>
struct Tile {
  using T = Element;
  using Sum = SumOf<T>;
  static constexpr int kRows = kTileRows;
  static constexpr int kColumns = kTileColumns;
  static constexpr bool kNarrow = sizeof(T) < 4;  // Halves and int8 need no splitting.
  static constexpr bool kSmall = kRows == 64;     // Small tiles aim at latency, not at throughput.
  static constexpr int kThreads = 2 * kRows;      // A warp has 16 rows.
  static constexpr int kSums = kColumns / 2;      // A thread has this many sums.
  static constexpr int kPlanes = kNarrow ? 1 : 2;
  static constexpr int kInputBytes = kRows * kChunkBytes;
  static constexpr int kPlaneBytes = kColumns * kChunkBytes;
  static constexpr int kStageBytes = kInputBytes + kPlanes * kPlaneBytes;
  // The wgmmas of this many chunks may still run when those of the next chunk begin.
  static constexpr int kOverlap = kNarrow && kSmall ? 1 : 0;

  // Returns the size of the inbox, where a block receives the partial sums of split-K.
  static constexpr int InboxBytes(int splits) {
    return splits == 1 ? 0 : std::max(splits, kThreads / kWarp) * kWarp * kSums * sizeof(float);
  }
};

struct Schedule {
  Divisor column_tiles;
  Divisor row_tiles;
  int tiles = 0;
  int chunks_each = 0;  // A block of the cluster sums this many chunks.
  int stages = 0;  // In shared memory the inbox follows the stages, and the barriers follow it.
  int barriers_offset = 0;
  bool backwards = false;

  template <typename Tile>
  static Schedule For(const GemmArgs& args, int splits) {
    const int column_tiles = Blocks(args.shape.columns, Tile::kColumns);
    const int row_tiles = Blocks(args.rows, Tile::kRows);
    return {Divisor(column_tiles), Divisor(row_tiles), column_tiles * row_tiles * args.shape.groups,
            Blocks(args.shape.chunks(), splits)};
  }
  template <typename Tile>
  void SetStages(int count, int splits) {
    stages = count;
    barriers_offset = count * Tile::kStageBytes + Tile::InboxBytes(splits);
  }
};

struct Position {
  int group;
  int row;
  int column;
};

template <typename Tile>
__device__ Position PositionOf(const Schedule& schedule, int tile) {
  const auto [line, column] =
      Divide(schedule.backwards ? schedule.tiles - 1 - tile : tile, schedule.column_tiles);
  const auto [group, row] = Divide(line, schedule.row_tiles);
  return {group, row * Tile::kRows, column * Tile::kColumns};
}

// Returns where a tile's weights for the first chunk start. Each further plane, of that chunk or
// the next, lies PlaneStride bytes after the one before.
__device__ inline const char* WeightsAt(const GemmArgs& args, const Position& at) {
  return static_cast<const char*>(args.weights) + at.group * args.shape.group_bytes() +
         at.column * size_t{kChunkBytes};
}
__device__ inline size_t PlaneStride(const PackedShape& shape) {
  return shape.padded_columns() * size_t{kChunkBytes};
}

// ---- Multiplying a chunk

// Loads the warp's 16 rows of the input for one MMA of the chunk.
__device__ inline void LoadInputFragment(uint32_t stage, int mma, Fragment& a) {
  const int lane = threadIdx.x % kWarp;
  LoadFragment(stage + Swizzle(threadIdx.x / kWarp * 16 + lane % 16, 2 * mma + lane / 16), a);
}

#if SKIFF_HOPPER

template <typename Tile>
struct Accumulator {
  typename Tile::Sum sums[Tile::kSums] = {};
  float part[Tile::kNarrow ? 1 : Tile::kSums] = {};

  __device__ static void Publish() { PublishSharedWrites(); }

  __device__ void Begin(uint32_t stage) {
    constexpr int kAdvance = 2;  // An MMA is two units deep, and a descriptor counts units.
    const uint64_t b = DescribeTile(stage + Tile::kInputBytes);
    if constexpr (Tile::kNarrow) {
      const uint64_t a = DescribeTile(stage + threadIdx.x / 128 * 64 * kChunkBytes);
      WgmmaFence();
#pragma unroll
      for (int s = 0; s < kMmasPerChunk; ++s) Wgmma(sums, a + s * kAdvance, b + s * kAdvance);
    } else {
      Fragment high[kMmasPerChunk];
      Fragment low[kMmasPerChunk];
#pragma unroll
      for (int s = 0; s < kMmasPerChunk; ++s) {
        Fragment a;
        LoadInputFragment(stage, s, a);
        SplitTf32(a, high[s], low[s]);
      }
      // The small terms come first, while the sum is small too.
      const uint64_t b_low = b + Tile::kPlaneBytes / kUnitBytes;
      WgmmaFence();
      Wgmma<0>(part, low[0], b);
#pragma unroll
      for (int s = 1; s < kMmasPerChunk; ++s) Wgmma<1>(part, low[s], b + s * kAdvance);
#pragma unroll
      for (int s = 0; s < kMmasPerChunk; ++s) Wgmma<1>(part, high[s], b_low + s * kAdvance);
#pragma unroll
      for (int s = 0; s < kMmasPerChunk; ++s) Wgmma<1>(part, high[s], b + s * kAdvance);
    }
    WgmmaCommit();
  }

  __device__ void End() {
    if constexpr (Tile::kNarrow) {
      WgmmaWait<Tile::kOverlap>(sums);
    } else {
      WgmmaWait<0>(part);
#pragma unroll
      for (int i = 0; i < Tile::kSums; ++i) sums[i] += part[i];
    }
  }

  __device__ void Drain() {
    if constexpr (Tile::kOverlap > 0) WgmmaWait<0>(sums);
  }
};

#else

template <typename Tile>
struct Accumulator {
  typename Tile::Sum sums[Tile::kSums] = {};

  __device__ static void Publish() {}

  __device__ void Begin(uint32_t stage) {
    if constexpr (SKIFF_TURING != 0 && !Tile::kNarrow) {
      MultiplyWithFma(stage);
    } else {
      MultiplyWithMma(stage);
    }
  }

  // The weights' first plane holds whole floats here. Each thread has the sums that an MMA would
  // leave it, and sums each chunk apart, which keeps the error of a long sum small.
  __device__ void MultiplyWithFma(uint32_t stage) {
    const auto load = [&](int offset) {
      return *static_cast<const float4*>(__cvta_shared_to_generic(stage + offset));
    };
    const int row = threadIdx.x / kWarp * 16 + threadIdx.x % kWarp / 4;
    float part[Tile::kSums] = {};
#pragma unroll 1
    for (int unit = 0; unit < kUnits; ++unit) {
      const float4 rows[] = {load(Swizzle(row, unit)), load(Swizzle(row + 8, unit))};
#pragma unroll
      for (int i = 0; i < Tile::kSums; ++i) {
        const float4 a = rows[i / 2 % 2];
        const float4 b =
            load(Tile::kInputBytes + Swizzle(i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2, unit));
        part[i] = fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, part[i]))));
      }
    }
#pragma unroll
    for (int i = 0; i < Tile::kSums; ++i) sums[i] += part[i];
  }

  __device__ void MultiplyWithMma(uint32_t stage) {
    const int lane = threadIdx.x % kWarp;
#pragma unroll 1
    for (int s = 0; s < kMmasPerChunk; ++s) {
      Fragment a, high, low;
      LoadInputFragment(stage, s, a);
      if constexpr (!Tile::kNarrow) SplitTf32(a, high, low);
#pragma unroll
      for (int column = 0; column < Tile::kColumns; column += 16) {
        const uint32_t at = stage + Tile::kInputBytes +
                            Swizzle(column + lane / 16 * 8 + lane % 8, 2 * s + lane / 8 % 2);
        Fragment b, b_low;
        LoadFragment(at, b);
        if constexpr (!Tile::kNarrow) LoadFragment(at + Tile::kPlaneBytes, b_low);
#pragma unroll
        for (int i = 0; i < 4; i += 2) {
          auto* to = sums + column / 2 + 2 * i;
          if constexpr (Tile::kNarrow) {
            Mma<typename Tile::T>(to, a, b[i], b[i + 1]);
          } else {
            Mma(to, high, low, b + i, b_low + i);
          }
        }
      }
    }
  }
  __device__ void End() {}
  __device__ void Drain() {}
};

#endif

// ---- Split-K and the epilogue

// In split-K, each block of a cluster sums a part of a tile's K axis. Each warp's rows belong to
// one of the blocks, which is sent all the parts and adds them in a fixed order.
template <typename Tile>
class SplitK {
 public:
  using Sum = typename Tile::Sum;

  __device__ SplitK(const Schedule& schedule, const char* shared)
      : inbox_(shared + schedule.stages * Tile::kStageBytes),
        barrier_(SharedAddress(shared) + schedule.barriers_offset) {}

  __device__ static int splits() { return SKIFF_HOPPER && Tile::kSmall ? gridDim.z : 1; }

#if SKIFF_HOPPER
  // All of the block must call this. It also publishes the barriers that the first thread has set
  // up.
  __device__ void Open(int rows) const {
    if (splits() == 1) return __syncthreads();
    if (threadIdx.x == 0) {
      int owned = 0;
      for (int warp = blockIdx.z; warp * 16 < min(rows, Tile::kRows); warp += splits()) ++owned;
      barrier_.Init(1);
      barrier_.ArriveExpecting(owned * splits() * kWarpBytes);
    }
    __syncthreads();
    SyncCluster();
  }

  // Sends the warp's partial sums to their owner. Returns true if this block is the owner, in which
  // case `sums` are now whole and await the epilogue.
  __device__ bool Combine(Sum (&sums)[Tile::kSums]) const {
    if (splits() == 1) return true;
    const int warp = threadIdx.x / kWarp;
    const int owner = warp & (splits() - 1);
    const char* parts = inbox_ + (warp - owner) * kWarpBytes + threadIdx.x % kWarp * kUnitBytes;
    const uint32_t to = InBlock(owner, SharedAddress(parts) + blockIdx.z * kWarpBytes);
    const Barrier arrivals(InBlock(owner, barrier_.address()));
#pragma unroll
    for (int i = 0; i < Tile::kSums / 4; ++i)
      Send(to + i * kWarp * kUnitBytes, sums + 4 * i, arrivals);
    if (owner != blockIdx.z) return false;
    barrier_.Wait(0);
#pragma unroll
    for (Sum& sum : sums) sum = 0;
#pragma unroll 2
    for (int split = 0; split < splits(); ++split) {
#pragma unroll
      for (int i = 0; i < Tile::kSums / 4; ++i) {
        using Four = std::conditional_t<std::is_same_v<Sum, int>, int4, float4>;
        const Four part = reinterpret_cast<const Four*>(parts + split * kWarpBytes)[i * kWarp];
        sums[4 * i] += part.x;
        sums[4 * i + 1] += part.y;
        sums[4 * i + 2] += part.z;
        sums[4 * i + 3] += part.w;
      }
    }
    return true;
  }
#else
  __device__ void Open(int) const {}
  __device__ bool Combine(Sum (&)[Tile::kSums]) const { return true; }
#endif

 private:
  static constexpr int kWarpBytes = kWarp * Tile::kSums * sizeof(float);

  const char* inbox_;
  Barrier barrier_;
};

// Runs the epilogue on a thread's sums, a subtile at a time. Small tiles fetch all that it needs
// while they multiply. Large ones have no registers to spare for that, and their other warps hide
// the wait.
template <typename Tile>
class TileEpilogue {
 public:
  // This reads only constants, so it may come before AwaitInputs.
  __device__ TileEpilogue(const GemmArgs& args, const Position& at) : epilogue_(args.epilogue) {
    const int own_column = at.column + threadIdx.x % 4 * kVectorSize;
    column_ = at.group * args.group_column_stride + own_column;
    count_ = args.shape.columns - own_column;
    const int warp_row = at.row + threadIdx.x / kWarp * 16;
    has_rows_ = warp_row < args.rows;
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const int row = warp_row + threadIdx.x % kWarp / 4 + 8 * r;
      rows_[r] = row < args.rows ? at.group * args.group_row_stride + row : -1;
    }
    if constexpr (Tile::kSmall) {
#pragma unroll
      for (int subtile = 0; subtile < kSubtiles; ++subtile) Begin(runners_[subtile], subtile);
    }
  }

  __device__ void FetchResidual() {
    if constexpr (Tile::kSmall) {
#pragma unroll
      for (Runner& runner : runners_) runner.FetchResidual(rows_);
    } else if (epilogue_.residual.data != nullptr) {
      // The four threads of a row take turns at its cache lines.
      const int bytes = Tile::kNarrow ? epilogue_.residual.type.bytes() : sizeof(float);
      const int column = threadIdx.x % 4 * ((128 >> bytes / 2) - kVectorSize);
      if (column >= min(count_, Tile::kColumns - 4 * kVectorSize)) return;
#pragma unroll
      for (int row : rows_) {
        PrefetchToCache(static_cast<const char*>(epilogue_.residual.data) +
                        int64_t{bytes} *
                            OffsetOfResidual(epilogue_, max(row, 0), column_ + column));
      }
    }
  }

  // Whether any of the warp's rows lie inside the result.
  __device__ bool has_rows() const { return has_rows_; }

  // Registers cannot be indexed, so each subtile moves to the front in its turn.
  __device__ void Run(typename Tile::Sum (&sums)[Tile::kSums]) {
#pragma unroll 1
    for (int subtile = 0; subtile < kSubtiles && subtile * kSubtileColumns < count_; ++subtile) {
      if constexpr (!Tile::kSmall) {
        Begin(runners_[0], subtile);
        runners_[0].FetchResidual(rows_);
      }
      Floats x[2];
      TakeSubtile(sums, x);
#pragma unroll
      for (int i = kSubtileColumns / 2; i < Tile::kSums; ++i)
        sums[i - kSubtileColumns / 2] = sums[i];
      runners_[0].Run(rows_, x);
#pragma unroll
      for (int i = 1; i < kKept; ++i) runners_[i - 1] = runners_[i];
    }
  }

 private:
  using T = typename Tile::T;
  using Runner = EpilogueRunner<2, T>;
  static constexpr int kSubtiles = Tile::kColumns / kSubtileColumns;
  static constexpr int kKept = Tile::kSmall ? kSubtiles : 1;

  __device__ void Begin(Runner& epilogue, int subtile) const {
    epilogue =
        Runner(epilogue_, column_ + subtile * kSubtileColumns, count_ - subtile * kSubtileColumns);
    epilogue.FetchConstants();
  }

  const EpilogueArgs& epilogue_;
  int rows_[2];
  int column_;
  int count_;
  bool has_rows_;
  Runner runners_[kKept];
};

}  // namespace skiff::cuda
