// Hopper's GEMM, which is persistent and warp-specialised. One producer thread has TMA fill a ring
// of stages, and runs ahead into the block's next tile while the consumer warps multiply the
// present one and run its epilogue.
#include "backends/cuda/kernels/gemm_tile.cuh"
#include "backends/cuda/kernels/tensor_map.h"

namespace skiff::cuda {
namespace {

constexpr int kMostStages = 16;

// This many blocks share a multiprocessor: as many as leave each warp the registers that it needs.
template <typename Tile>
constexpr int kResident = Tile::kRows == 128 ? 2 : 192 / Tile::kRows;

#if SKIFF_HOPPER

// A position in the ring of stages. Each stage has two barriers, which follow that of SplitK.
template <typename Tile>
class Cursor {
 public:
  __device__ Cursor(const Schedule& schedule, const char* shared)
      : start_(SharedAddress(shared)),
        barriers_(start_ + schedule.barriers_offset + Barrier::kBytes),
        stages_(schedule.stages) {}

  __device__ uint32_t stage() const { return start_ + index_ * Tile::kStageBytes; }
  __device__ Barrier filled() const { return Barrier(barriers_ + 2 * index_ * Barrier::kBytes); }
  __device__ Barrier emptied() const { return Barrier(filled().address() + Barrier::kBytes); }
  __device__ int parity() const { return parity_; }

  __device__ void Advance() {
    if (++index_ < stages_) return;
    index_ = 0;
    parity_ ^= 1;
  }

 private:
  uint32_t start_;
  uint32_t barriers_;
  int stages_;
  int index_ = 0;
  int parity_ = 0;
};

// Issues the TMA copies of one tile's chunks.
template <typename Tile>
class Producer {
 public:
  __device__ Producer(const GemmArgs& args, const TensorMap& input, const Position& at)
      : args_(args),
        input_(input),
        at_(at),
        weights_(WeightsAt(args, at)),
        plane_bytes_(min(Tile::kColumns, args.shape.padded_columns() - at.column) * kChunkBytes) {
    const auto [line, out_x] = Divide(at.row, args.x.output);
    const auto [image, out_y] = Divide(line, args.y.output);
    image_ = image;
    y_ = out_y * args.y.stride - args.y.pad;
    x_ = out_x * args.x.stride - args.x.pad;
  }

  // This must precede CopyInput for the same chunk, because it tells the barrier how many bytes
  // both will bring.
  __device__ void CopyWeights(int chunk, const Cursor<Tile>& to) const {
    to.filled().ArriveExpecting(Tile::kInputBytes + Tile::kPlanes * plane_bytes_);
#pragma unroll
    for (int plane = 0; plane < Tile::kPlanes; ++plane) {
      TmaLoadBytes(to.stage() + Tile::kInputBytes + plane * Tile::kPlaneBytes,
                   Plane(chunk * Tile::kPlanes + plane), plane_bytes_, to.filled());
    }
  }

  __device__ void PrefetchWeights(int chunk) const {
#pragma unroll
    for (int plane = 0; plane < Tile::kPlanes; ++plane)
      TmaPrefetchBytes(Plane(chunk * Tile::kPlanes + plane), plane_bytes_);
  }

  __device__ void CopyInput(int chunk, const Cursor<Tile>& to) const {
    const int k = chunk * (kChunkBytes / sizeof(typename Tile::T));
    if (!input_.is_im2col)
      return TmaLoadTile(to.stage(), input_.map, k, at_.row, at_.group, to.filled());
    const auto [tap, channel] = Divide(k, args_.channels);
    const auto [tap_y, tap_x] = Divide(tap, args_.x.size);
    TmaLoadIm2col(to.stage(), input_.map, at_.group * args_.channels.value + channel, x_, y_,
                  image_, tap_x * args_.x.dilation, tap_y * args_.y.dilation, to.filled());
  }

 private:
  __device__ const char* Plane(int index) const {
    return weights_ + index * PlaneStride(args_.shape);
  }

  const GemmArgs& args_;
  const TensorMap& input_;
  Position at_;
  const char* weights_;
  int plane_bytes_;
  int image_;
  int y_;
  int x_;
};

template <typename Tile>
__device__ void Produce(const GemmArgs& args, const TensorMap& input, const Schedule& schedule,
                        Cursor<Tile> cursor, int first_chunk, int end_chunk) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&input.map) : "memory");
  const Position at = PositionOf<Tile>(schedule, blockIdx.x);
  const Producer<Tile> first(args, input, at);
  const int end_of_early = min(end_chunk, first_chunk + schedule.stages);
  Cursor<Tile> early = cursor;
#pragma unroll 1
  for (int chunk = first_chunk; chunk < end_of_early; ++chunk, early.Advance())
    first.CopyWeights(chunk, early);
  if (Tile::kSmall && at.row == 0) {
#pragma unroll 1
    for (int chunk = end_of_early; chunk < end_chunk; ++chunk) first.PrefetchWeights(chunk);
  }

  AwaitInputs();
#pragma unroll 1
  for (int chunk = first_chunk; chunk < end_of_early; ++chunk, cursor.Advance())
    first.CopyInput(chunk, cursor);
#pragma unroll 1
  for (int tile = blockIdx.x, chunk = end_of_early; tile < schedule.tiles;
       tile += gridDim.x, chunk = first_chunk) {
    const Producer<Tile> producer(args, input, PositionOf<Tile>(schedule, tile));
#pragma unroll 1
    for (; chunk < end_chunk; ++chunk, cursor.Advance()) {
      cursor.emptied().Wait(cursor.parity() ^ 1);
      producer.CopyWeights(chunk, cursor);
      producer.CopyInput(chunk, cursor);
    }
  }
}

template <typename Tile>
__device__ void Consume(const GemmArgs& args, const Schedule& schedule, const SplitK<Tile>& split_k,
                        Cursor<Tile> cursor, int chunks) {
  const bool leads = threadIdx.x % kWarp == 0;
#pragma unroll 1
  for (int tile = blockIdx.x; tile < schedule.tiles; tile += gridDim.x) {
    TileEpilogue<Tile> epilogue(args, PositionOf<Tile>(schedule, tile));
    if (tile == blockIdx.x) AwaitInputs();
    epilogue.FetchResidual();
    Accumulator<Tile> accumulator;
    Barrier last = cursor.emptied();
#pragma unroll 1
    for (int i = 0; i < chunks; ++i, cursor.Advance()) {
      cursor.filled().Wait(cursor.parity());
      accumulator.Begin(cursor.stage());
      accumulator.End();
      if (leads && i >= Tile::kOverlap) (Tile::kOverlap > 0 ? last : cursor.emptied()).Arrive();
      last = cursor.emptied();
    }
    accumulator.Drain();
    if (leads && Tile::kOverlap > 0) last.Arrive();
    if (epilogue.has_rows() && split_k.Combine(accumulator.sums)) epilogue.Run(accumulator.sums);
  }
}

#endif

template <typename Tile>
__global__ void __launch_bounds__(Tile::kThreads + kWarp, kResident<Tile>)
    TmaGemmKernel(const __grid_constant__ TensorMap input, const __grid_constant__ GemmArgs args,
                  const __grid_constant__ Schedule schedule) {
#if SKIFF_HOPPER
  extern __shared__ __align__(1024) char shared[];
  const Cursor<Tile> start(schedule, shared);
  if (threadIdx.x == 0) {
#pragma unroll 1
    for (Cursor<Tile> cursor = start; cursor.parity() == 0; cursor.Advance()) {
      cursor.filled().Init(1);
      cursor.emptied().Init(Tile::kThreads / kWarp);
    }
  }
  const SplitK<Tile> split_k(schedule, shared);
  split_k.Open(args.rows - PositionOf<Tile>(schedule, blockIdx.x).row);

  const int first_chunk = blockIdx.z * schedule.chunks_each;
  const int end_chunk = min(first_chunk + schedule.chunks_each, args.shape.chunks());
  if (threadIdx.x < Tile::kThreads) {
    Consume(args, schedule, split_k, start, end_chunk - first_chunk);
  } else if (threadIdx.x == Tile::kThreads) {
    Produce(args, input, schedule, start, first_chunk, end_chunk);
  }
#endif
}

template <typename Tile>
void LaunchTiles(const Queue& queue, const GemmArgs& args, int splits) {
  constexpr int kBarrierBytes = (1 + 2 * kMostStages) * Barrier::kBytes;
  constexpr int kReservedBytes = 1024;  // The driver takes this much shared memory for each block.
  Schedule schedule = Schedule::For<Tile>(args, splits);
  schedule.backwards = queue.backwards;
  const int blocks = splits > 1 ? schedule.tiles
                                : std::min(schedule.tiles, kResident<Tile> * queue.multiprocessors);
  // Small tiles of halves or int8 leave room for a block of the next kernel, which fetches its
  // weights meanwhile.
  const int sharers = std::min(
      Blocks(blocks * splits, queue.multiprocessors) + (Tile::kSmall && Tile::kNarrow ? 1 : 0), 3);
  const int room = (queue.shared_bytes + kReservedBytes) / sharers - kReservedBytes -
                   kBarrierBytes - Tile::InboxBytes(splits);
  const int wanted = std::min(schedule.chunks_each * Blocks(schedule.tiles, blocks), kMostStages);
  schedule.SetStages<Tile>(std::min(wanted, std::max(room / Tile::kStageBytes, 2)), splits);
  Start<TmaGemmKernel<Tile>>(
      queue,
      {dim3(blocks, 1, splits), Tile::kThreads + kWarp, schedule.barriers_offset + kBarrierBytes},
      EncodeTensorMap(args, Tile::kRows), args, schedule);
}

template <typename T>
void LaunchTiles(const Queue& queue, const GemmArgs& args, const Tiling& tiling) {
  if constexpr (sizeof(T) > 1) {
    if (tiling.rows == 192) return LaunchTiles<Tile<T, 192, 256 / sizeof(T)>>(queue, args, 1);
  }
  if constexpr (sizeof(T) < 4) {
    if (tiling.rows == 128) return LaunchTiles<Tile<T, 128, 64>>(queue, args, 1);
  }
  tiling.columns == 32 ? LaunchTiles<Tile<T, 64, 32>>(queue, args, tiling.splits)
                       : LaunchTiles<Tile<T, 64, 64>>(queue, args, tiling.splits);
}

}  // namespace

void LaunchTmaGemm(const Queue& queue, const GemmArgs& args, const Tiling& tiling) {
  WithElementType(args.shape.dtype, [&]<typename T>(T) { LaunchTiles<T>(queue, args, tiling); });
}

}  // namespace skiff::cuda
