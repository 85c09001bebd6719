// Hopper's GEMMs for large layers of halves or int8. Such a layer is bound either by memory or by
// the tensor cores, so neither may wait for an epilogue. TMA therefore moves everything: operands
// into a ring of stages, and residuals and results through two buffers, each with a warp to serve
// it. Two warpgroups multiply, and touch only shared memory.
//
// A tile can take two more layers with it, which spares their trips through memory:
// - an addend, whose result is only the next layer's residual. It goes no further than the buffer.
// - a follower, a 1x1 layer with few filters that reads the result. It does so from the buffer.
#include "backends/cuda/kernels/gemm_tile.cuh"
#include "backends/cuda/kernels/tensor_map.h"

namespace skiff::cuda {
namespace {

constexpr int kGroupThreads = 4 * kWarp;
constexpr int kGroupRows = 64;  // One wgmma multiplies this many rows.
constexpr int kTileRows = 2 * kGroupRows;
constexpr int kWideTile = 128;
constexpr int kMostFollowerColumns = 2 * kWideTile;
// A panel is a tile's rows, 128 swizzled bytes wide. A stage starts with one, and a buffer is one
// or two.
constexpr int kPanelBytes = kTileRows * kChunkBytes;
// A tile's constants are its scales and then its biases. Those of a Rescale may follow.
constexpr int kConstantBytes = 2 * kWideTile * sizeof(float);
constexpr int kMostStages = 8;

struct Layer {
  TensorMap input;
  WindowAxis y;
  WindowAxis x;
  int channels = 0;
  // A tap of int8 may end in the middle of a chunk. Each chunk then comes as two pieces.
  bool has_pieces = false;
  const char* weights = nullptr;
  int columns = 0;
  int padded_columns = 0;
  int chunks = 0;
  const float* scale = nullptr;
  const float* bias = nullptr;
  const float* addend_bias = nullptr;  // It is for Plan::shares_sums.
  FixedEpilogue epilogue;
  int residual_bytes = 0;  // It is 0 without a residual.
  float residual_unit = 0;
  Encoding out;
};

struct Plan {
  Layer layers[3];  // These are the addend if any, the main layer, and the follower if any.
  CUtensorMap residual;
  CUtensorMap outs[2];  // These are the main layer's and the follower's.
  int passes = 1;       // It counts the layers before the follower.
  // A block takes every gridDim.x-th item. An item is a tile or, with a follower, all the tiles of
  // the same rows. These are its jobs, and the follower's come last.
  int items = 0;
  Divisor items_across;
  Divisor jobs_of_item;
  int main_jobs = 1;
  bool backwards = false;
  // The addend has nothing but a bias, so its sums can run on as those of the main layer.
  bool shares_sums = false;
  // Shared memory holds the stages, the buffers, the constants of each pass, and the barriers.
  int stages = 0;
  int buffers_offset = 0;
  int buffer_bytes = 0;
  int constants_offset = 0;
  int constant_bytes = 0;
  int barriers_offset = 0;
};

constexpr int StageBytes(int columns) { return kPanelBytes + columns * kChunkBytes; }

#if SKIFF_HOPPER

// The tile that a block stores `index`-th.
struct Job {
  __device__ Job(const Plan& plan, int index) {
    const auto [turn, part] = Divide(index, plan.jobs_of_item);
    const int item = turn * gridDim.x + blockIdx.x;
    const auto [down, across] =
        Divide(plan.backwards ? plan.items - 1 - item : item, plan.items_across);
    exists = item < plan.items;
    follows = part >= plan.main_jobs;
    row = down * kTileRows;
    column = (across + part - (follows ? plan.main_jobs : 0)) * kWideTile;
    first_layer = follows ? plan.passes : 0;
    end_layer = plan.passes + follows;
  }

  bool exists;
  bool follows;
  int row;
  int column;
  int first_layer;
  int end_layer;
};

// A position in the ring of stages.
template <int kColumns>
class Ring {
 public:
  __device__ Ring(const Plan& plan, uint32_t shared)
      : start_(shared), barriers_(shared + plan.barriers_offset), stages_(plan.stages) {}

  __device__ uint32_t stage() const { return start_ + index_ * StageBytes(kColumns); }
  __device__ Barrier filled() const { return Barrier(barriers_ + 2 * index_ * Barrier::kBytes); }
  __device__ Barrier emptied() const { return Barrier(filled().address() + Barrier::kBytes); }
  __device__ int parity() const { return parity_; }

  __device__ void Advance() {
    if (++index_ < stages_) return;
    index_ = 0;
    parity_ ^= 1;
  }
  __device__ void Skip(int count) {
    for (index_ += count; index_ >= stages_; index_ -= stages_) parity_ ^= 1;
  }

 private:
  uint32_t start_;
  uint32_t barriers_;
  int stages_;
  int index_ = 0;
  int parity_ = 0;
};

// Jobs use the two buffers in turn.
struct Buffer {
  __device__ Buffer(const Plan& plan, uint32_t shared, int job)
      : panels(shared + plan.buffers_offset + job % 2 * plan.buffer_bytes),
        constants(shared + plan.constants_offset + job % 2 * plan.passes * plan.constant_bytes),
        ready(shared + plan.barriers_offset + 2 * (kMostStages + job % 2) * Barrier::kBytes),
        done(ready.address() + Barrier::kBytes),
        parity(job / 2 % 2) {}

  uint32_t panels;
  uint32_t constants;
  Barrier ready;  // The constants and the residual are in it.
  Barrier done;   // The result is.
  int parity;
};

template <typename V>
__device__ V& InShared(uint32_t address) {
  return *static_cast<V*>(__cvta_shared_to_generic(address));
}

// ---- Filling the stages, which one thread does

template <typename T, int kColumns>
__device__ void LoadOperands(const Layer& layer, const Job& job, Ring<kColumns>& ring) {
  const auto [line, out_x] = Divide(job.row, layer.x.output);
  const auto [image, out_y] = Divide(line, layer.y.output);
  const int y = out_y * layer.y.stride - layer.y.pad;
  const int x = out_x * layer.x.stride - layer.x.pad;
  const int weight_bytes = min(kColumns, layer.padded_columns - job.column) * kChunkBytes;
  const char* weights = layer.weights + job.column * size_t{kChunkBytes};
  const bool has_pieces = sizeof(T) == 1 && layer.has_pieces;
  const int piece_bytes = has_pieces ? kPanelBytes / 2 : kPanelBytes;
  int channel = 0, tap_x = 0, tap_y = 0;
#pragma unroll 1
  for (int chunk = 0; chunk < layer.chunks; ++chunk, ring.Advance()) {
    ring.emptied().Wait(ring.parity() ^ 1);
    // A last piece that lies past the window is left as it is, since its weights are zeros.
    int bytes = 0;
#pragma unroll 1
    for (; bytes < kPanelBytes && tap_y < layer.y.size.value; bytes += piece_bytes) {
      if (layer.input.is_im2col) {
        TmaLoadIm2col(ring.stage() + bytes, layer.input.map, channel, x, y, image,
                      tap_x * layer.x.dilation, tap_y * layer.y.dilation, ring.filled());
      } else {
        TmaLoadTile(ring.stage(), layer.input.map, channel, job.row, 0, ring.filled());
      }
      channel += piece_bytes / (kTileRows * static_cast<int>(sizeof(T)));
      if (channel < layer.channels) continue;
      channel = 0;
      if (++tap_x < layer.x.size.value) continue;
      tap_x = 0;
      ++tap_y;
    }
    TmaLoadBytes(ring.stage() + kPanelBytes, weights, weight_bytes, ring.filled());
    ring.filled().ArriveExpecting(bytes + weight_bytes);
    weights += layer.padded_columns * size_t{kChunkBytes};
  }
}

// Loads the follower's weights for the part of K that the job's tile is. They fill whole stages.
template <typename T>
__device__ void LoadFollowerWeights(const Layer& follower, const Job& job, Ring<kWideTile>& ring) {
  const int bytes = follower.padded_columns * kChunkBytes;
#pragma unroll
  for (int panel = 0; panel < sizeof(T); ++panel, ring.Advance()) {
    ring.emptied().Wait(ring.parity() ^ 1);
    ring.filled().ArriveExpecting(bytes);
    TmaLoadBytes(ring.stage(),
                 follower.weights + (job.column / kWideTile * sizeof(T) + panel) * bytes, bytes,
                 ring.filled());
  }
}

// ---- Serving a buffer, which one warp does

__device__ void LoadConstants(const Layer& layer, int first_column, uint32_t to) {
  using Four = Rescaler<4>;
  const int own = threadIdx.x % kWarp * 4;
  const int column = first_column + own < layer.columns ? first_column + own : 0;
  const auto store = [&](const Four& four, int at) {
    InShared<Four::Row>(to + at + own * sizeof(float)) = four.scale;
    InShared<Four::Row>(to + at + (kWideTile + own) * sizeof(float)) = four.bias;
  };
  Four four = Four::Load(Rescale{layer.scale, layer.bias}, column);
  const Four addend = Four::Load(Rescale{nullptr, layer.addend_bias}, column);
#pragma unroll
  for (int e = 0; e < 4; ++e) {
    four.scale.at[e] *= layer.epilogue.gain;
    four.bias.at[e] = (four.bias.at[e] + addend.bias.at[e]) * layer.epilogue.gain;
  }
  store(four, 0);
  if (layer.epilogue.rescale) store(Four::Load(layer.epilogue, column), kConstantBytes);
}

// Visits the place and the first column of each panel of a tile whose elements have so many bytes.
template <int kColumns, typename Visitor>
__device__ void ForEachPanel(const Job& job, int bytes, Visitor visit) {
  visit(0, job.column);
  if (kColumns * bytes > kChunkBytes) visit(kPanelBytes, job.column + kColumns / 2);
}

template <int kColumns>
__device__ void ServeBuffer(const Plan& plan, uint32_t shared, int first_job) {
  const bool leads = threadIdx.x % kWarp == 0;
  const int residual_bytes = plan.layers[0].residual_bytes;
#pragma unroll 1
  for (int index = first_job;; index += 2) {
    const Job job(plan, index);
    if (!job.exists) break;
    const Buffer buffer(plan, shared, index);
#pragma unroll 1
    for (int i = job.first_layer; i < job.end_layer; ++i)
      LoadConstants(plan.layers[i], job.column,
                    buffer.constants + (i - job.first_layer) * plan.constant_bytes);
    if (index == first_job) AwaitInputs();
    __syncwarp();
    if (leads) {
      AwaitTmaStoreSources();
      int bytes = 0;
      if (residual_bytes > 0 && !job.follows) {
        ForEachPanel<kColumns>(job, residual_bytes, [&](int at, int column) {
          TmaLoadTile(buffer.panels + at, plan.residual, column, job.row, 0, buffer.ready);
          bytes += kPanelBytes;
        });
      }
      buffer.ready.ArriveExpecting(bytes);
      if (const Job next(plan, index + 2); residual_bytes > 0 && next.exists && !next.follows) {
        ForEachPanel<kColumns>(next, residual_bytes, [&](int, int column) {
          TmaPrefetchTile(plan.residual, column, next.row);
        });
      }
    }
    __syncwarp();
    buffer.done.Wait(buffer.parity);
    if (!leads) continue;
    ForEachPanel<kColumns>(
        job, plan.layers[job.end_layer - 1].out.bytes(), [&](int at, int column) {
          TmaStoreTile(plan.outs[job.follows], column, job.row, buffer.panels + at);
        });
    CommitTmaStores();
  }
  if (leads) AwaitTmaStores();
}

// ---- Multiplying, which two warpgroups do

// Adds to the sums the products of kBlocks blocks of the tile's rows, from `first_block` on.
// `when_issued` is called once the tensor cores have been given all of their work.
template <int kColumns, typename Sum, int kBlocks, typename Function>
__device__ void Multiply(const Layer& layer, int first_block, Ring<kColumns>& ring,
                         Sum (&sums)[kBlocks][kColumns / 2], Function when_issued) {
  const bool leads = threadIdx.x % kWarp == 0;
  const bool has_pieces = std::is_same_v<Sum, int> && layer.has_pieces;
  // Descriptors count units.
  const int block_step = kGroupRows * (has_pieces ? kUnits / 2 : kUnits);
  const int piece_step = has_pieces ? kPanelBytes / 2 / kUnitBytes : kUnits / 2;
  Barrier last = ring.emptied();
#pragma unroll 1
  for (int chunk = 0; chunk < layer.chunks; ++chunk, ring.Advance()) {
    const uint64_t a =
        (has_pieces ? DescribeNarrowTile(ring.stage()) : DescribeTile(ring.stage())) +
        first_block * block_step;
    const uint64_t b = DescribeTile(ring.stage() + kPanelBytes);
    ring.filled().Wait(ring.parity());
    WgmmaFence();
#pragma unroll
    for (int s = 0; s < kMmasPerChunk; ++s) {
#pragma unroll
      for (int block = 0; block < kBlocks; ++block)
        Wgmma(sums[block], a + (block * block_step + s / 2 * piece_step + s % 2 * 2), b + s * 2);
    }
    WgmmaCommit();
    WgmmaWait<1>();
    if (leads && chunk > 0) last.Arrive();
    last = ring.emptied();
  }
  when_issued();
  WgmmaWait<0>();
#pragma unroll
  for (auto& of_block : sums) Pin(of_block);
  if (leads) last.Arrive();
}

// Runs the epilogue on a block of rows that starts at `rows` in the buffer. The results replace the
// residual there.
template <typename Sum, int kCount>
__device__ void Finish(const Layer& layer, const Sum (&sums)[kCount], uint32_t constants,
                       uint32_t rows) {
  constexpr int kVectors = kCount / kVectorSize;  // Vector v lies in subtile v / 2 and row v % 2.
  const int quad = threadIdx.x % 4;
  const int row = threadIdx.x % kGroupThreads / kWarp * 16 + threadIdx.x % kWarp / 4;
  const auto halves_at = [&](int v) {
    return rows + v / 4 * kPanelBytes + v % 2 * 8 * kChunkBytes +
           Swizzle(row, v / 2 % 2 * 4 + quad);
  };
  const auto bytes_at = [&](int v) {
    return rows + v % 2 * 8 * kChunkBytes + Swizzle(row, v / 2 * 2 + quad / 2) +
           quad % 2 * kVectorSize;
  };
  const auto constants_of = [&](int subtile, int first) {
    using Row = Rescaler<kVectorSize>::Row;
    const uint32_t at =
        constants + first + (subtile * kSubtileColumns + quad * kVectorSize) * sizeof(float);
    return Rescaler<kVectorSize>{InShared<Row>(at), InShared<Row>(at + kWideTile * sizeof(float))};
  };
  float x[kCount];
#pragma unroll
  for (int subtile = 0; subtile < kVectors / 2; ++subtile) {
    Floats two[2];
    TakeSubtile(sums + subtile * 2 * kVectorSize, two);
#pragma unroll
    for (int i = 0; i < 2 * kVectorSize; ++i)
      x[subtile * 2 * kVectorSize + i] = two[i / kVectorSize][i % kVectorSize];
    constants_of(subtile, 0).template Apply<2>(x + subtile * 2 * kVectorSize);
  }
  const auto add = [&](auto load) {
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      Floats y;
      load(v).Unpack(y);
#pragma unroll
      for (int e = 0; e < kVectorSize; ++e) x[v * kVectorSize + e] += layer.residual_unit * y[e];
    }
  };
  if (layer.residual_bytes == 2) {
    add([&](int v) { return InShared<Vector<__half>>(halves_at(v)); });
  } else if (layer.residual_bytes == 1) {
    add([&](int v) { return InShared<Vector<int8_t>>(bytes_at(v)); });
  }
  Activate<true>(layer.epilogue, x, [&] {
#pragma unroll
    for (int subtile = 0; subtile < kVectors / 2; ++subtile)
      constants_of(subtile, kConstantBytes).template Apply<2>(x + subtile * 2 * kVectorSize);
  });
  // A result of another width than the residual lands on what other lanes have read.
  __syncwarp();
  if (layer.out.dtype == DType::kInt8) {
#pragma unroll
    for (int v = 0; v < kVectors; ++v)
      InShared<uint2>(bytes_at(v)) = {PackBytes(x + v * kVectorSize),
                                      PackBytes(x + v * kVectorSize + 4)};
    return;
  }
  RoundIfScaled(layer.out, x);
#pragma unroll
  for (int v = 0; v < kVectors; v += 2) {
    uint32_t words[kVectorSize];
    PackHalves(x + v * kVectorSize, words);
    InShared<uint4>(halves_at(v)) = {words[0], words[1], words[2], words[3]};
    InShared<uint4>(halves_at(v + 1)) = {words[4], words[5], words[6], words[7]};
  }
}

template <typename Sum, int kBlocks, int kCount>
__device__ void Clear(Sum (&sums)[kBlocks][kCount]) {
#pragma unroll
  for (int i = 0; i < kBlocks * kCount; ++i) sums[i / kCount][i % kCount] = 0;
}

__device__ void HandOver(const Buffer& buffer) {
  PublishSharedWrites();
  __syncwarp();
  if (threadIdx.x % kWarp == 0) buffer.done.Arrive();
}

// Each warpgroup has tiles of its own. They take turns at the tensor cores, so that one runs its
// epilogue while the other multiplies ("ping-pong").
template <typename T, int kColumns>
struct TakingTurns {
  static constexpr int kTileColumns = kColumns;
  static constexpr int kWarpsOfTile = 4;

  __device__ static void Produce(const Plan& plan, Ring<kColumns> ring) {
#pragma unroll 1
    for (int pair = 0; Job(plan, pair).exists; pair += 2) {
#pragma unroll 1
      for (int turn = 0; turn < 2 * plan.passes; ++turn) {
        if (const Job job(plan, pair + turn % 2); job.exists)
          LoadOperands<T>(plan.layers[turn / 2], job, ring);
      }
    }
  }

  __device__ static void Consume(const Plan& plan, uint32_t shared, int group) {
    const auto await_turn = [&] { SyncSome(1 + group, 2 * kGroupThreads); };
    const auto pass_turn = [&] { ArriveAtSome(2 - group, 2 * kGroupThreads); };
    Ring<kColumns> ring(plan, shared);
    SumOf<T> sums[2][kColumns / 2] = {};
    if (group == 1) pass_turn();
#pragma unroll 1
    for (int pair = 0; Job(plan, pair).exists; pair += 2) {
      const bool has_second = Job(plan, pair + 1).exists;
      const Buffer buffer(plan, shared, pair + group);
#pragma unroll 1
      for (int pass = 0; pass < plan.passes; ++pass) {
        if (group == 1 && !has_second) {
          await_turn();
          pass_turn();
          continue;
        }
        const Layer& layer = plan.layers[pass];
        if (group == 1) ring.Skip(layer.chunks);
        await_turn();
        Multiply(layer, 0, ring, sums, pass_turn);
        if (group == 0 && has_second) ring.Skip(layer.chunks);
        if (pass == 0 && plan.shares_sums) continue;
        buffer.ready.Wait(buffer.parity);
#pragma unroll
        for (int block = 0; block < 2; ++block) {
          Finish(layer, sums[block], buffer.constants + pass * plan.constant_bytes,
                 buffer.panels + block * kGroupRows * kChunkBytes);
        }
        Clear(sums);
      }
      if (group == 0 || has_second) HandOver(buffer);
    }
    if (group == 0) await_turn();
  }
};

// Each warpgroup has half the rows of every tile, which leaves it the registers for the follower's
// sums over those rows. They make kTiles tiles.
template <typename T, int kTiles>
struct WithFollower {
  static constexpr int kTileColumns = kWideTile;
  static constexpr int kWarpsOfTile = 8;
  using Sums = SumOf<T>[kWideTile / 2];

  __device__ static void Produce(const Plan& plan, Ring<kWideTile> ring) {
#pragma unroll 1
    for (int index = 0;; ++index) {
      const Job job(plan, index);
      if (!job.exists) return;
      if (job.follows) continue;
#pragma unroll 1
      for (int pass = 0; pass < plan.passes; ++pass) LoadOperands<T>(plan.layers[pass], job, ring);
      LoadFollowerWeights<T>(plan.layers[plan.passes], job, ring);
    }
  }

  __device__ static void Consume(const Plan& plan, uint32_t shared, int group) {
    Ring<kWideTile> ring(plan, shared);
    const Layer& follower = plan.layers[plan.passes];
    const int own_rows = group * kGroupRows * kChunkBytes;
#pragma unroll 1
    for (int index = 0; Job(plan, index).exists;) {
      Sums following[kTiles] = {};
#pragma unroll 1
      for (int tile = 0; tile < plan.main_jobs; ++tile, ++index) {
        const Buffer buffer(plan, shared, index);
        Sums sums[1] = {};
#pragma unroll 1
        for (int pass = 0; pass < plan.passes; ++pass) {
          Multiply(plan.layers[pass], group, ring, sums, [] {});
          if (pass == 0 && plan.shares_sums) continue;
          buffer.ready.Wait(buffer.parity);
          Finish(plan.layers[pass], sums[0], buffer.constants + pass * plan.constant_bytes,
                 buffer.panels + own_rows);
          if (pass + 1 == plan.passes) break;
          Clear(sums);
        }
        PublishSharedWrites();
        SyncSome(1 + group, kGroupThreads);
#pragma unroll 1
        for (int panel = 0; panel < sizeof(T); ++panel, ring.Advance()) {
          const uint64_t a = DescribeTile(buffer.panels + own_rows + panel * kPanelBytes);
          const uint64_t b = DescribeTile(ring.stage());
          ring.filled().Wait(ring.parity());
          WgmmaFence();
#pragma unroll
          for (int i = 0; i < kMmasPerChunk * kTiles; ++i)
            Wgmma(following[i % kTiles], a + i / kTiles * 2,
                  b + (i % kTiles * kWideTile * kUnits + i / kTiles * 2));
          WgmmaCommit();
          WgmmaWait<0>(following[0], following[kTiles - 1]);
          if (threadIdx.x % kWarp == 0) ring.emptied().Arrive();
        }
        HandOver(buffer);
      }
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) {
        const Buffer buffer(plan, shared, index++);
        buffer.ready.Wait(buffer.parity);
        Finish(follower, following[tile], buffer.constants, buffer.panels + own_rows);
        HandOver(buffer);
      }
    }
  }
};

#else

template <typename T, int kColumns>
struct TakingTurns;
template <typename T, int kTiles>
struct WithFollower;

#endif

// The first two warpgroups multiply. The third moves data, and gives them most of its registers.
template <typename Method>
__global__ void __launch_bounds__(3 * kGroupThreads, 1)
    StagedGemmKernel(const __grid_constant__ Plan plan) {
#if SKIFF_HOPPER
  extern __shared__ __align__(1024) char memory[];
  const uint32_t shared = SharedAddress(memory);
  using Stages = Ring<Method::kTileColumns>;
  if (threadIdx.x == 0) {
#pragma unroll 1
    for (Stages ring(plan, shared); ring.parity() == 0; ring.Advance()) {
      ring.filled().Init(1);
      ring.emptied().Init(Method::kWarpsOfTile);
    }
    for (const int job : {0, 1}) {
      Buffer(plan, shared, job).ready.Init(1);
      Buffer(plan, shared, job).done.Init(Method::kWarpsOfTile);
    }
  }
  __syncthreads();
  // The shuffle tells the compiler that this is the same in all lanes.
  const int warp = __shfl_sync(kWholeWarp, threadIdx.x / kWarp, 0);
  if (warp < 8) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    Method::Consume(plan, shared, warp / 4);
  } else {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (warp < 10) {
      ServeBuffer<Method::kTileColumns>(plan, shared, warp - 8);
    } else if (threadIdx.x == 10 * kWarp) {
      asm volatile("prefetch.tensormap [%0];" ::"l"(&plan.layers[0].input.map) : "memory");
      AwaitInputs();
      Method::Produce(plan, Stages(plan, shared));
    }
  }
#endif
}

// ---- Planning

bool HasPieces(const Queue& queue, const GemmArgs& args) {
  return args.shape.dtype == DType::kInt8 && !CanUseTma(queue, args);
}

bool Suits(const Queue& queue, const GemmArgs& args) {
  const EpilogueArgs& epilogue = args.epilogue;
  const auto is_tiled = [&](const Matrix& matrix) {
    return matrix.type.bytes() < 4 && CanUseTma(matrix, args.rows, args.shape.columns);
  };
  return args.shape.dtype != DType::kFloat32 && args.shape.groups == 1 &&
         CanUseTma(queue, args, HasPieces(queue, args) ? kChunkBytes / 2 : kChunkBytes) &&
         is_tiled(epilogue.out) && !epilogue.upsampling &&
         (epilogue.residual.data == nullptr || is_tiled(epilogue.residual)) && AsFixed(epilogue);
}

bool IsSame(const Matrix& a, const Matrix& b) {
  return a.data == b.data && a.inner_stride == b.inner_stride;
}

bool IsAddend(const GemmArgs& first, const GemmArgs& second) {
  return IsSame(first.epilogue.out, second.epilogue.residual) &&
         second.in.data != first.epilogue.out.data;
}

bool CanShareSums(const GemmArgs& addend, const GemmArgs& main) {
  const EpilogueArgs& epilogue = addend.epilogue;
  return epilogue.scale == nullptr && main.epilogue.scale == nullptr && epilogue.op_count == 0 &&
         !epilogue.has_tail && epilogue.residual.data == nullptr;
}

bool IsFollower(const GemmArgs& first, const GemmArgs& second) {
  return second.in.data == first.epilogue.out.data && second.shape.depth == first.shape.columns &&
         first.shape.columns % kWideTile == 0 && second.shape.columns <= kMostFollowerColumns &&
         second.epilogue.residual.data == nullptr;
}

Layer LayerOf(const Queue& queue, const GemmArgs& args) {
  const EpilogueArgs& epilogue = args.epilogue;
  const bool has_pieces = HasPieces(queue, args);
  FixedEpilogue fixed = *AsFixed(epilogue);
  // The gain costs nothing, since it goes into the constants.
  if (fixed.activation.kind == EpilogueArgs::Kind::kAffine && fixed.tail.b == 0 && fixed.tail.a > 0)
    std::swap(fixed.tail.a, fixed.gain);
  return {EncodeTensorMap(args, kTileRows, has_pieces ? kChunkBytes / 2 : kChunkBytes),
          args.y,
          args.x,
          args.channels.value,
          has_pieces,
          static_cast<const char*>(args.weights),
          args.shape.columns,
          args.shape.padded_columns(),
          args.shape.chunks(),
          epilogue.scale,
          epilogue.bias,
          nullptr,
          fixed,
          epilogue.residual.data != nullptr ? epilogue.residual.type.bytes() : 0,
          epilogue.residual.type.unit() * fixed.gain,
          epilogue.out.type};
}

template <typename T>
void LaunchPlan(const Queue& queue, Plan& plan, int columns, bool has_follower) {
  constexpr int kBarrierBytes = 2 * (kMostStages + 2) * Barrier::kBytes;
  int widest = 1;
  bool rescales = false;
  for (const Layer& layer : std::span(plan.layers, plan.passes + has_follower)) {
    widest = std::max({widest, layer.residual_bytes, layer.out.bytes()});
    rescales = rescales || layer.epilogue.rescale;
  }
  plan.constant_bytes = (rescales ? 2 : 1) * kConstantBytes;
  plan.buffer_bytes = Blocks(widest * columns, kChunkBytes) * kPanelBytes;
  const int constant_bytes = 2 * plan.passes * plan.constant_bytes;
  const int room = queue.shared_bytes - 2 * plan.buffer_bytes - constant_bytes - kBarrierBytes;
  plan.stages = std::min(room / StageBytes(columns), kMostStages);
  plan.buffers_offset = plan.stages * StageBytes(columns);
  plan.constants_offset = plan.buffers_offset + 2 * plan.buffer_bytes;
  plan.barriers_offset = plan.constants_offset + constant_bytes;
  const Grid grid = {static_cast<unsigned>(std::min(plan.items, queue.multiprocessors)),
                     3 * kGroupThreads, plan.barriers_offset + kBarrierBytes};
  if (has_follower) {
    return StartEither<StagedGemmKernel<WithFollower<T, 1>>, StagedGemmKernel<WithFollower<T, 2>>>(
        plan.layers[plan.passes].columns <= kWideTile, queue, grid, plan);
  }
  StartEither<StagedGemmKernel<TakingTurns<T, kWideTile>>,
              StagedGemmKernel<TakingTurns<T, kWideTile / 2>>>(columns == kWideTile, queue, grid,
                                                               plan);
}

}  // namespace

bool TryLaunchStagedGemms(const Queue& queue, std::span<const GemmArgs> gemms) {
  const GemmArgs& first = gemms.front();
  const int down = Blocks(first.rows, kTileRows);
  const int across = Blocks(first.shape.columns, kWideTile);
  Plan plan = {.passes = gemms.size() > 1 && IsAddend(first, gemms[1]) ? 2 : 1};
  const GemmArgs& main = gemms[plan.passes - 1];
  const bool has_follower = std::ssize(gemms) > plan.passes;
  plan.items = has_follower ? down : down * across;
  const auto suits = [&](const GemmArgs& args) {
    return args.shape.dtype == first.shape.dtype && args.rows == first.rows && Suits(queue, args);
  };
  // A follower makes the items longer, so that a last round that is part empty costs more.
  const int64_t least = kLeastStagedResults * (has_follower ? 4 : 3) / 3 * queue.multiprocessors;
  if (int64_t{plan.items} * kTileRows * kWideTile < least || !std::ranges::all_of(gemms, suits) ||
      std::ssize(gemms) > plan.passes + 1 || (has_follower && !IsFollower(main, gemms.back()))) {
    return false;
  }

  for (size_t i = 0; i < gemms.size(); ++i) plan.layers[i] = LayerOf(queue, gemms[i]);
  const auto map_of = [&](const Matrix& matrix, const GemmArgs& args) {
    return EncodeTensorMap(matrix, args.rows, args.shape.columns, kTileRows);
  };
  if (first.epilogue.residual.data != nullptr)
    plan.residual = map_of(first.epilogue.residual, first);
  plan.outs[0] = map_of(main.epilogue.out, main);
  plan.backwards = queue.backwards;
  plan.shares_sums = plan.passes == 2 && CanShareSums(first, main);
  if (plan.shares_sums) {
    plan.layers[1].addend_bias = first.epilogue.bias;
    plan.layers[1].residual_bytes = 0;
  }
  if (has_follower) {
    plan.outs[1] = map_of(gemms.back().epilogue.out, gemms.back());
    plan.main_jobs = across;
    plan.jobs_of_item = Divisor(across + Blocks(gemms.back().shape.columns, kWideTile));
  } else {
    plan.items_across = Divisor(across);
  }
  const int columns = main.shape.columns > kWideTile / 2 ? kWideTile : kWideTile / 2;
  first.shape.dtype == DType::kInt8 ? LaunchPlan<int8_t>(queue, plan, columns, has_follower)
                                    : LaunchPlan<__half>(queue, plan, columns, has_follower);
  return true;
}

}  // namespace skiff::cuda
