// Attention in one pass over the keys, with a running softmax. A warp has 16 queries of one head.
#include <algorithm>

#include "backends/cuda/kernels/tail.cuh"
#include "backends/cuda/kernels/tensor_core.cuh"

namespace skiff::cuda {
namespace {

constexpr int kQueries = 64;
constexpr int kKeys = 64;  // At a time.
constexpr int kAttentionThreads = 128;

// Heads are padded with zeros to kWidth.
template <typename T, int kWidth>
struct Head {
  static constexpr bool kHalf = sizeof(T) == 2;
  static constexpr int kUnitSize = kUnitBytes / sizeof(T);
  static constexpr int kUnits = kWidth / kUnitSize;
  static constexpr int kPitch = (kUnits + 1) * kUnitBytes;  // Odd in units: no bank conflicts.
  static constexpr int kMostKeys = std::clamp<int>(16384 / (kWidth * sizeof(T)), kKeys, 256);
  static constexpr int kSumPitch = kWidth + 8;

  static constexpr int SharedBytes(int keys) {
    return std::max<int>((kQueries + 2 * keys) * kPitch, kQueries * kSumPitch * sizeof(float));
  }

  // Positions `first` to `first + count` of the head at `offset`.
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
    const uint32_t q_at =
        SharedAddress(q) + (threadIdx.x / kWarp * 16 + lane % 16) * kPitch + lane / 16 * kUnitBytes;
    const uint32_t k_at =
        SharedAddress(k) + (lane / 16 * 8 + lane % 8) * kPitch + lane / 8 % 2 * kUnitBytes;
#pragma unroll 1
    for (int unit = 0; unit * kUnitSize < width; unit += 2) {
      Fragment a, a_high, a_low;
      LoadFragment(q_at + unit * kUnitBytes, a);
      if constexpr (!kHalf) Split(a, a_high, a_low);
#pragma unroll
      for (int key = 0; key < kKeys; key += 16) {
        Fragment b, b_high, b_low;
        LoadFragment(k_at + key * kPitch + unit * kUnitBytes, b);
        if constexpr (!kHalf) Split(b, b_high, b_low);
#pragma unroll
        for (int i = 0; i < 4; i += 2) {
          float* to = scores + key / 2 + 2 * i;
          if constexpr (kHalf) {
            MultiplyWarp<T>(to, a, b[i], b[i + 1]);
          } else {
            MultiplyWarp(to, a_high, a_low, b_high + i, b_low + i);
          }
        }
      }
    }
  }

  // The weights are in the registers where Score left them, which is where an operand must be.
  __device__ static void Mix(const float (&weights)[kKeys / 2], const char* v,
                             float (&sums)[kWidth / 2]) {
    const int lane = threadIdx.x % kWarp;
    if constexpr (kHalf) {
      const uint32_t v_at = SharedAddress(v) + lane % 16 * kPitch + lane / 16 * kUnitBytes;
#pragma unroll
      for (int key = 0; key < kKeys; key += 16) {
        const float* w = weights + key / 2;
        const Fragment a = {PackHalves(w[0], w[1]), PackHalves(w[2], w[3]), PackHalves(w[4], w[5]),
                            PackHalves(w[6], w[7])};
#pragma unroll
        for (int column = 0; column < kWidth; column += 16) {
          Fragment b;
          LoadTransposedFragment(v_at + key * kPitch + column * sizeof(T), b);
          MultiplyWarp<T>(sums + column / 2, a, b[0], b[1]);
          MultiplyWarp<T>(sums + column / 2 + 4, a, b[2], b[3]);
        }
      }
    } else {
      // TF32 operands want keys t and t + 4 where these have 2t and 2t + 1: the values follow suit.
      const char* v_at = v + lane % 4 * 2 * kPitch + lane / 4 * sizeof(T);
#pragma unroll
      for (int key = 0; key < kKeys; key += 8) {
        const float* w = weights + key / 2;
        Fragment a_high, a_low;
        Split({__float_as_uint(w[0]), __float_as_uint(w[2]), __float_as_uint(w[1]),
               __float_as_uint(w[3])},
              a_high, a_low);
#pragma unroll
        for (int column = 0; column < kWidth; column += 8) {
          uint32_t b_high[2], b_low[2];
#pragma unroll
          for (int i = 0; i < 2; ++i)
            Split(reinterpret_cast<const uint32_t*>(v_at + (key + i) * kPitch)[column], b_high[i],
                  b_low[i]);
          MultiplyWarp(sums + column / 2, a_high, a_low, b_high, b_low);
        }
      }
    }
  }
};

// Of the sum in register i of a lane.
__device__ constexpr int LowerOf(int i) { return i / 2 % 2; }
__device__ int ColumnOf(int i) { return i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2; }

// Keys past the last get minus infinity.
template <typename Source>
__device__ void LoadBias(const Image& bias, const int (&row_offsets)[2], int first_key, int keys,
                         float (&values)[kKeys / 2]) {
  Source loaded[kKeys / 2] = {};
#pragma unroll
  for (int i = 0; i < kKeys / 2; ++i) {
    const int key = first_key + ColumnOf(i);
    if (bias.data != nullptr && key < keys) {
      loaded[i] = static_cast<const Source*>(
          bias.data)[row_offsets[LowerOf(i)] + key * bias.channel_stride];
    }
  }
#pragma unroll
  for (int i = 0; i < kKeys / 2; ++i)
    values[i] = first_key + ColumnOf(i) < keys ? static_cast<float>(loaded[i]) : -INFINITY;
}

template <typename T, int kWidth>
__global__ void __launch_bounds__(kAttentionThreads)
    AttentionKernel(const __grid_constant__ Attend args, const Divisor query_tiles,
                    const Divisor heads, const int resident_keys) {
  using H = Head<T, kWidth>;
  extern __shared__ __align__(16) char shared[];
  char* const k = shared + kQueries * H::kPitch;
  char* const v = k + resident_keys * H::kPitch;
  const Division tile = Divide(blockIdx.x, query_tiles);
  const Division head = Divide(tile.quotient, heads);
  const auto offset_in = [&](const Image& in) {
    return head.quotient * in.image_stride + head.rest * in.y_stride;
  };
  const int queries = args.q.width;
  const int keys = args.k.width;
  const int first_query = tile.rest * kQueries;
  const int own_query = threadIdx.x / kWarp * 16 + threadIdx.x % kWarp / 4;
  const bool warp_has_queries = first_query + threadIdx.x / kWarp * 16 < queries;
  int bias_rows[2];
#pragma unroll
  for (int lower = 0; lower < 2; ++lower) {
    bias_rows[lower] = offset_in(args.bias) +
                       min(first_query + own_query + 8 * lower, queries - 1) * args.bias.x_stride;
  }

  AwaitInputs();
  H::Load(args.q, offset_in(args.q), args.key_width, first_query, kQueries, shared);
  float sums[kWidth / 2] = {};
  float top[2] = {-INFINITY, -INFINITY};
  float total[2] = {};
#pragma unroll 1
  for (int first_key = 0, at = 0; first_key < keys; first_key += kKeys) {
    if (at == 0) {
      __syncthreads();
      const int count = min(resident_keys, Blocks(keys - first_key, kKeys) * kKeys);
      H::Load(args.k, offset_in(args.k), args.key_width, first_key, count, k);
      H::Load(args.v, offset_in(args.v), args.value_width, first_key, count, v);
      CommitCopies();
    }
    float bias[kKeys / 2];
    args.bias.half ? LoadBias<__half>(args.bias, bias_rows, first_key, keys, bias)
                   : LoadBias<float>(args.bias, bias_rows, first_key, keys, bias);
    if (at == 0) {
      AwaitCopies<0>();
      __syncthreads();
    }
    if (warp_has_queries) {
      float scores[kKeys / 2] = {};
      H::Score(shared, k + at * H::kPitch, args.key_width, scores);
      float base[2] = {top[0], top[1]};
#pragma unroll
      for (int i = 0; i < kKeys / 2; ++i) {
        scores[i] = scores[i] * args.scale + bias[i];
        base[LowerOf(i)] = fmaxf(base[LowerOf(i)], scores[i]);
      }
      float decay[2];
#pragma unroll
      for (int lower = 0; lower < 2; ++lower) {
        float best = fmaxf(base[lower], __shfl_xor_sync(kWholeWarp, base[lower], 1));
        best = fmaxf(best, __shfl_xor_sync(kWholeWarp, best, 2));
        base[lower] = best == -INFINITY ? 0 : best;  // All the keys so far are masked.
        decay[lower] = __expf(top[lower] - base[lower]);
        top[lower] = best;
        total[lower] *= decay[lower];
      }
#pragma unroll
      for (int i = 0; i < kKeys / 2; ++i) {
        scores[i] = __expf(scores[i] - base[LowerOf(i)]);
        total[LowerOf(i)] += scores[i];
      }
#pragma unroll
      for (int i = 0; i < kWidth / 2; ++i) sums[i] *= decay[LowerOf(i)];
      H::Mix(scores, v + at * H::kPitch, sums);
    }
    at = at + kKeys == resident_keys ? 0 : at + kKeys;
  }

#pragma unroll
  for (float& sum : total) {
    sum += __shfl_xor_sync(kWholeWarp, sum, 1);
    sum = 1 / (sum + __shfl_xor_sync(kWholeWarp, sum, 2));
  }
  __syncthreads();
  auto* staging = reinterpret_cast<float*>(shared);
#pragma unroll
  for (int i = 0; i < kWidth / 2; ++i)
    staging[(own_query + 8 * LowerOf(i)) * H::kSumPitch + ColumnOf(i)] =
        sums[i] * total[LowerOf(i)];
  __syncthreads();

  constexpr int kRowThreads = kWidth / kLanes;
  constexpr int kRowStep = kAttentionThreads / kRowThreads;
  const int column = threadIdx.x % kRowThreads * kLanes;
  Finisher<2> finisher(args.tail, head.rest * args.value_width + column, args.value_width - column);
  finisher.FetchConstants();
#pragma unroll 1
  for (int row = threadIdx.x / kRowThreads; row < kQueries; row += 2 * kRowStep) {
    int rows[2];
    Lanes x[2];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const int query = first_query + row + r * kRowStep;
      rows[r] = query < queries ? head.quotient * queries + query : -1;
      Vector<float>::Load(staging, (row + r * kRowStep) * H::kSumPitch + column).Unpack(x[r]);
    }
    finisher.Finish(rows, x);
  }
}

template <typename T, int kWidth>
void LaunchHeads(const Queue& queue, const Attend& args) {
  using H = Head<T, kWidth>;
  const Divisor query_tiles(Blocks(args.q.width, kQueries));
  const int resident_keys = std::min(Blocks(args.k.width, kKeys) * kKeys, H::kMostKeys);
  Start(queue, AttentionKernel<T, kWidth>,
        {static_cast<unsigned>(args.batch * args.q.height * query_tiles.value), kAttentionThreads,
         H::SharedBytes(resident_keys), H::SharedBytes(H::kMostKeys)},
        args, query_tiles, Divisor(args.q.height), resident_keys);
}

template <typename T>
void LaunchHeads(const Queue& queue, const Attend& args) {
  const int width = std::max(args.key_width, args.value_width);
  if (width <= 32) return LaunchHeads<T, 32>(queue, args);
  if (width <= 64) return LaunchHeads<T, 64>(queue, args);
  LaunchHeads<T, kMaxHeadWidth>(queue, args);
}

}  // namespace

void Launch(const Queue& queue, const Attend& args) {
  args.q.half ? LaunchHeads<__half>(queue, args) : LaunchHeads<float>(queue, args);
}

}  // namespace skiff::cuda
