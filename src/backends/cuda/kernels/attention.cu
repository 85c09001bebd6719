// Fused attention, in one pass over the keys with an online softmax, as in FlashAttention. A warp
// has 16 queries of one head. Where that would leave the device idle, a block's warps take the same
// queries and divide the keys among them.
#include <algorithm>

#include "backends/cuda/kernels/epilogue.cuh"
#include "backends/cuda/kernels/tensor_core.cuh"

namespace skiff::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kQueries = 16 * kWarps;
constexpr int kKeys = 32;  // A warp scores this many keys at a time.
constexpr int kAttentionThreads = kWarps * kWarp;

struct Schedule {
  Divisor query_tiles;
  Divisor heads;
  int resident_keys = 0;  // This many keys are in shared memory at once.
  bool shares_keys = false;
};

// Loads and multiplies the Q, K and V of one head. Their rows are padded with zeros to kWidth.
template <typename T, int kWidth>
struct Head {
  static constexpr bool kHalf = sizeof(T) == 2;
  static constexpr int kUnitSize = kUnitBytes / sizeof(T);
  static constexpr int kUnits = kWidth / kUnitSize;
  // An odd number of units from row to row avoids bank conflicts.
  static constexpr int kPitch = (kUnits + 1) * kUnitBytes;
  static constexpr int kSumPitch = kWidth + 8;  // A row's top score and total follow its sums.

  static constexpr int SharedBytes(int keys) {
    return std::max<int>((kQueries + 2 * keys) * kPitch, kQueries * kSumPitch * sizeof(float));
  }

  // Copies `count` positions, from `first` on, of the head at `offset` into shared memory.
  __device__ static void Load(const Image& in, int offset, int width, int first, int count,
                              char* to) {
    const T* data = static_cast<const T*>(in.data) + offset;
    if (in.aligned) {
#pragma unroll 2
      for (int i = threadIdx.x; i < count * kUnits; i += kAttentionThreads) {
        const int row = i / kUnits;
        const int column = i % kUnits * kUnitSize;
        const bool present = first + row < in.width && column < width;
        CopyAsync(SharedAddress(to + row * kPitch + column * sizeof(T)),
                  data + (present ? (first + row) * in.x_stride + column : 0), present);
      }
      return;
    }
#pragma unroll 8
    for (int i = threadIdx.x; i < count * kWidth; i += kAttentionThreads) {
      const int row = i / kWidth;
      const int column = i % kWidth;
      reinterpret_cast<T*>(to + row * kPitch)[column] =
          first + row < in.width && column < width
              ? data[(first + row) * in.x_stride + column * in.channel_stride]
              : T{};
    }
  }

  __device__ static void Score(const char* q, const char* k, int width,
                               float (&scores)[kKeys / 2]) {
    const int lane = threadIdx.x % kWarp;
    const uint32_t q_at = SharedAddress(q) + lane % 16 * kPitch + lane / 16 * kUnitBytes;
    const uint32_t k_at =
        SharedAddress(k) + (lane / 16 * 8 + lane % 8) * kPitch + lane / 8 % 2 * kUnitBytes;
#pragma unroll 2
    for (int unit = 0; unit * kUnitSize < width; unit += 2) {
      Fragment a, a_high, a_low;
      LoadFragment(q_at + unit * kUnitBytes, a);
      if constexpr (!kHalf) SplitTf32(a, a_high, a_low);
#pragma unroll
      for (int key = 0; key < kKeys; key += 16) {
        Fragment b, b_high, b_low;
        LoadFragment(k_at + key * kPitch + unit * kUnitBytes, b);
        if constexpr (!kHalf) SplitTf32(b, b_high, b_low);
#pragma unroll
        for (int i = 0; i < 4; i += 2) {
          float* to = scores + key / 2 + 2 * i;
          if constexpr (kHalf) {
            Mma<T>(to, a, b[i], b[i + 1]);
          } else {
            Mma(to, a_high, a_low, b_high + i, b_low + i);
          }
        }
      }
    }
  }

  // Adds weights * V to the sums. Score leaves its results in just the registers in which the
  // tensor cores expect an operand, so the weights need no shuffle.
  __device__ static void Mix(const float (&weights)[kKeys / 2], const char* v,
                             float (&sums)[kWidth / 2]) {
    const int lane = threadIdx.x % kWarp;
    if constexpr (kHalf) {
      const uint32_t v_at = SharedAddress(v) + lane % 16 * kPitch + lane / 16 * kUnitBytes;
#pragma unroll
      for (int key = 0; key < kKeys; key += 16) {
        const float* w = weights + key / 2;
        Fragment a;  // No weight is above 1, so none needs saturating.
#pragma unroll
        for (int i = 0; i < 4; ++i) a[i] = BitsOf(__floats2half2_rn(w[2 * i], w[2 * i + 1]));
#pragma unroll
        for (int column = 0; column < kWidth; column += 16) {
          Fragment b;
          LoadTransposedFragment(v_at + key * kPitch + column * sizeof(T), b);
          Mma<T>(sums + column / 2, a, b[0], b[1]);
          Mma<T>(sums + column / 2 + 4, a, b[2], b[3]);
        }
      }
    } else {
      // A TF32 operand wants the keys t and t + 4 in the lane that holds 2t and 2t + 1. Instead of
      // moving the weights, this loads the rows of V in the same permuted order.
      const char* v_at = v + lane % 4 * 2 * kPitch + lane / 4 * sizeof(T);
#pragma unroll
      for (int key = 0; key < kKeys; key += 8) {
        const float* w = weights + key / 2;
        Fragment a_high, a_low;
        SplitTf32({__float_as_uint(w[0]), __float_as_uint(w[2]), __float_as_uint(w[1]),
                   __float_as_uint(w[3])},
                  a_high, a_low);
#pragma unroll
        for (int column = 0; column < kWidth; column += 8) {
          uint32_t b_high[2], b_low[2];
#pragma unroll
          for (int i = 0; i < 2; ++i)
            SplitTf32(reinterpret_cast<const uint32_t*>(v_at + (key + i) * kPitch)[column],
                      b_high[i], b_low[i]);
          Mma(sums + column / 2, a_high, a_low, b_high, b_low);
        }
      }
    }
  }
};

// These locate the sum in register i of a lane: in the upper (0) or lower (1) of the lane's two
// rows, and in which column.
__device__ constexpr int LowerOf(int i) { return i / 2 % 2; }
__device__ int ColumnOf(int i) { return i / 4 * 8 + static_cast<int>(threadIdx.x % 4) * 2 + i % 2; }

// Loads the bias of the `count` keys from `first_key` on. Any keys past those get minus infinity.
__device__ void LoadBias(const float* const (&rows)[2], int first_key, int count,
                         float (&values)[kKeys / 2]) {
#pragma unroll
  for (int i = 0; i < kKeys / 2; ++i) values[i] = ColumnOf(i) < count ? 0 : -INFINITY;
  if (rows[0] == nullptr) return;
#pragma unroll
  for (int i = 0; i < kKeys / 2; ++i) {
    if (ColumnOf(i) < count) values[i] = (rows[LowerOf(i)] + first_key)[ColumnOf(i)];
  }
}

// Returns what the softmax subtracts from scores. While all the keys so far are masked, that is 0,
// because infinity minus infinity would be NaN.
__device__ float BaseOf(float top) { return top == -INFINITY ? 0 : top; }

// A lane's part of the softmax state of its two queries. `sums` and `total` are scaled by
// exp(-top), where `top` is the highest score so far.
template <int kWidth>
struct OnlineSoftmax {
  float sums[kWidth / 2] = {};
  float top[2] = {-INFINITY, -INFINITY};
  float total[2] = {};

  // Takes in the scores of further keys, and turns them into their weights.
  __device__ void Update(float (&scores)[kKeys / 2]) {
    float best[2] = {top[0], top[1]};
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) best[LowerOf(i)] = fmaxf(best[LowerOf(i)], scores[i]);
    float decay[2];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      best[r] = fmaxf(best[r], __shfl_xor_sync(kWholeWarp, best[r], 1));
      best[r] = fmaxf(best[r], __shfl_xor_sync(kWholeWarp, best[r], 2));
      decay[r] = FastExp(top[r] - BaseOf(best[r]));
      top[r] = best[r];
      total[r] *= decay[r];
    }
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) {
      scores[i] = FastExp(scores[i] - BaseOf(top[LowerOf(i)]));
      total[LowerOf(i)] += scores[i];
    }
#pragma unroll
    for (int i = 0; i < kWidth / 2; ++i) sums[i] *= decay[LowerOf(i)];
  }

  // Stores the state in the warp's 16 rows of `staging`.
  __device__ void Store(float* staging, int pitch) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      float* row = staging + (threadIdx.x / kWarp * 16 + threadIdx.x % kWarp / 4 + 8 * r) * pitch;
#pragma unroll
      for (int i = 2 * r; i < kWidth / 2; i += 4)
        *reinterpret_cast<float2*>(row + ColumnOf(i)) = {sums[i], sums[i + 1]};
      total[r] += __shfl_xor_sync(kWholeWarp, total[r], 1);
      total[r] += __shfl_xor_sync(kWholeWarp, total[r], 2);
      if (threadIdx.x % 4 == 0) *reinterpret_cast<float2*>(row + kWidth) = {top[r], total[r]};
    }
  }
};

// Computes a query's results from the partial states that kParts warps have stored for it.
template <int kParts, int kWidth>
__device__ void Merge(const float* row, int pitch, int column, Floats& x) {
  float top = -INFINITY;
#pragma unroll
  for (int part = 0; part < kParts; ++part) top = fmaxf(top, row[part * 16 * pitch + kWidth]);
  float total = 0;
#pragma unroll
  for (float& value : x) value = 0;
#pragma unroll
  for (int part = 0; part < kParts; ++part, row += 16 * pitch) {
    const float weight = kParts == 1 ? 1 : FastExp(row[kWidth] - BaseOf(top));
    total += weight * row[kWidth + 1];
    Floats sums;
    Vector<float>::Load(row, column).Unpack(sums);
#pragma unroll
    for (int e = 0; e < kVectorSize; ++e) x[e] += weight * sums[e];
  }
  const float factor = __fdividef(1, total);
#pragma unroll
  for (float& value : x) value *= factor;
}

template <typename T, int kWidth>
__global__ void __launch_bounds__(kAttentionThreads)
    AttentionKernel(const __grid_constant__ AttentionArgs args,
                    const __grid_constant__ Schedule schedule) {
  using H = Head<T, kWidth>;
  extern __shared__ __align__(16) char shared[];
  char* const k = shared + kQueries * H::kPitch;
  char* const v = k + schedule.resident_keys * H::kPitch;
  const Division tile = Divide(blockIdx.x, schedule.query_tiles);
  const Division head = Divide(tile.quotient, schedule.heads);
  const auto offset_in = [&](const Image& in) {
    return head.quotient * in.image_stride + head.rest * in.y_stride;
  };
  const int keys = args.k.width;
  const int warp = threadIdx.x / kWarp;
  const int block_queries = schedule.shares_keys ? 16 : kQueries;
  const int first_query = tile.rest * block_queries;
  const int queries = min(block_queries, args.q.width - first_query);
  const int warp_query = schedule.shares_keys ? 0 : warp * 16;
  const int warp_key = schedule.shares_keys ? warp * kKeys : 0;
  const int key_stride = schedule.shares_keys ? kWarps * kKeys : kKeys;
  const float* bias_rows[2] = {};
  if (args.bias.data != nullptr) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const int query =
          first_query +
          min(warp_query + static_cast<int>(threadIdx.x) % kWarp / 4 + 8 * r, queries - 1);
      bias_rows[r] = static_cast<const float*>(args.bias.data) +
                     (offset_in(args.bias) + query * args.bias.x_stride);
    }
  }

  AwaitInputs();
  H::Load(args.q, offset_in(args.q), args.key_width, first_query, block_queries, shared);
  OnlineSoftmax<kWidth> softmax;
#pragma unroll 1
  for (int first_key = 0; first_key < keys; first_key += schedule.resident_keys) {
    const int count = min(schedule.resident_keys, keys - first_key);
    const int padded = Blocks(count, kKeys) * kKeys;
    H::Load(args.k, offset_in(args.k), args.key_width, first_key, padded, k);
    H::Load(args.v, offset_in(args.v), args.value_width, first_key, padded, v);
    CommitCopies();
    float bias[kKeys / 2];
    LoadBias(bias_rows, first_key + warp_key, count - warp_key, bias);
    AwaitCopies<0>();
    __syncthreads();
#pragma unroll 1
    for (int key = warp_key; key < count && warp_query < queries; key += key_stride) {
      float scores[kKeys / 2] = {};
      H::Score(shared + warp_query * H::kPitch, k + key * H::kPitch, args.key_width, scores);
#pragma unroll
      for (int i = 0; i < kKeys / 2; ++i) scores[i] = scores[i] * args.scale + bias[i];
      if (key + key_stride < count)
        LoadBias(bias_rows, first_key + key + key_stride, count - key - key_stride, bias);
      softmax.Update(scores);
      H::Mix(scores, v + key * H::kPitch, softmax.sums);
    }
    __syncthreads();
  }
  auto* staging = reinterpret_cast<float*>(shared);
  softmax.Store(staging, H::kSumPitch);
  __syncthreads();

  constexpr int kRowThreads = kWidth / kVectorSize;
  const int column = threadIdx.x % kRowThreads * kVectorSize;
  EpilogueRunner<1> epilogue(args.epilogue, head.rest * args.value_width + column,
                             args.value_width - column);
  epilogue.FetchConstants();
#pragma unroll 1
  for (int query = threadIdx.x / kRowThreads; query < queries;
       query += kAttentionThreads / kRowThreads) {
    const float* row = staging + query * H::kSumPitch;
    Floats x[1];
    schedule.shares_keys ? Merge<kWarps, kWidth>(row, H::kSumPitch, column, x[0])
                         : Merge<1, kWidth>(row, H::kSumPitch, column, x[0]);
    epilogue.Run({head.quotient * args.q.width + first_query + query}, x);
  }
}

template <typename T, int kWidth>
void LaunchHeads(const Queue& queue, const AttentionArgs& args) {
  using H = Head<T, kWidth>;
  const int heads = args.batch * args.q.height;
  const bool shares_keys =
      args.q.width <= 16 || int64_t{heads} * Blocks(args.q.width, 16) <= 2 * queue.multiprocessors;
  // Blocks that have a multiprocessor to themselves can take more of its shared memory.
  const int room = std::min(shares_keys ? 112 << 10 : 48 << 10, queue.shared_bytes);
  const int most_keys = std::max((room / H::kPitch - kQueries) / 2 / kKeys, 1) * kKeys;
  const Schedule schedule = {Divisor(Blocks(args.q.width, shares_keys ? 16 : kQueries)),
                             Divisor(args.q.height),
                             std::min(Blocks(args.k.width, kKeys) * kKeys, most_keys), shares_keys};
  Start<AttentionKernel<T, kWidth>>(queue,
                                    {static_cast<unsigned>(heads * schedule.query_tiles.value),
                                     kAttentionThreads, H::SharedBytes(schedule.resident_keys)},
                                    args, schedule);
}

template <typename T>
void LaunchHeads(const Queue& queue, const AttentionArgs& args) {
  const int width = std::max(args.key_width, args.value_width);
  if (width <= 32) return LaunchHeads<T, 32>(queue, args);
  if (width <= 64) return LaunchHeads<T, 64>(queue, args);
  LaunchHeads<T, kMaxHeadWidth>(queue, args);
}

}  // namespace

void Launch(const Queue& queue, const AttentionArgs& args) {
  args.q.type.dtype == DType::kFloat16 ? LaunchHeads<__half>(queue, args)
                                       : LaunchHeads<float>(queue, args);
}

}  // namespace skiff::cuda
