// Non-maximum suppression (NMS) in three kernels, each with a block for each class of each image.
// The first sorts and suppresses, the second chooses each image's best, and the third writes the
// rows.
#include <cub/block/block_reduce.cuh>

#include "backends/cuda/kernels/common.cuh"

namespace skiff::cuda {
namespace {

constexpr int kNmsThreads = 1024;
constexpr int kSharedKeys = 4096;

// Returns a key whose ascending order is that of descending scores, and then of ascending boxes.
__device__ uint64_t KeyOf(float score, int box) {
  const uint32_t bits = __float_as_uint(score + 0.0F);
  return uint64_t{bits >> 31 != 0 ? bits : ~bits & 0x7fffffff} << 32 | box;
}
__device__ int BoxOf(uint64_t key) { return static_cast<int>(key & 0xffffffff); }

// Sorts with a bitonic network. `size` must be a power of two.
__device__ void Sort(uint64_t* keys, int size) {
  for (int run = 2; run <= size; run *= 2) {
    for (int distance = run / 2; distance > 0; distance /= 2) {
      for (int pair = threadIdx.x; pair < size / 2; pair += kNmsThreads) {
        const int i = 2 * pair - (pair & (distance - 1));
        const uint64_t a = keys[i];
        const uint64_t b = keys[i + distance];
        if ((a > b) == ((i & run) == 0)) {
          keys[i] = b;
          keys[i + distance] = a;
        }
      }
      __syncthreads();
    }
  }
}

__device__ float4 LoadBox(const NmsArgs& args, int image, int box) {
  const float* at = args.boxes + (image * args.count + box) * 4;
  return {at[0], at[1], at[2], at[3]};
}

// Products are rounded before they are added, as on the CPU, so that ties fall the same way.
__device__ float Area(const float4& box, float extra) {
  return box.z < box.x || box.w < box.y ? 0
                                        : __fmul_rn(box.z - box.x + extra, box.w - box.y + extra);
}

__device__ float Overlap(const float4& a, const float4& b, float extra) {
  if (b.x > a.z || b.z < a.x || b.y > a.w || b.w < a.y) return 0;
  const float shared = __fmul_rn(fminf(a.z, b.z) - fmaxf(a.x, b.x) + extra,
                                 fminf(a.w, b.w) - fmaxf(a.y, b.y) + extra);
  return shared / (Area(a, extra) + Area(b, extra) - shared);
}

__device__ uint64_t* KeysOf(const NmsArgs& args, int list) {
  return args.keys + size_t{1} * list * args.key_capacity;
}

// Leaves the class's candidates in `keys`, best first, and returns how many there are.
__device__ int SortCandidates(const NmsArgs& args, uint64_t* keys) {
  __shared__ int found;
  __shared__ uint64_t near_keys[kSharedKeys];
  if (threadIdx.x == 0) found = 0;
  __syncthreads();
  for (int box = threadIdx.x; box < args.count; box += kNmsThreads) {
    const float score = args.scores[blockIdx.x * args.count + box];
    if (score > args.score_threshold) keys[atomicAdd(&found, 1)] = KeyOf(score, box);
  }
  __syncthreads();
  const int size = found <= 1 ? found : 1 << (32 - __clz(found - 1));
  uint64_t* sorted = size <= kSharedKeys ? near_keys : keys;
  for (int i = threadIdx.x; i < size; i += kNmsThreads)
    sorted[i] = i < found ? keys[i] : ~uint64_t{0};
  __syncthreads();
  Sort(sorted, size);
  const int count = min(found, args.candidates);
  for (int i = threadIdx.x; i < count; i += kNmsThreads) keys[i] = sorted[i];
  __syncthreads();
  return count;
}

// Candidates are taken 32 at a time. All the warps compare them with the survivors so far, and the
// first warp then compares them with each other, in order.
__global__ void __launch_bounds__(kNmsThreads) NmsKernel(const __grid_constant__ NmsArgs args) {
  AwaitInputs();
  const int image = blockIdx.x / args.classes;
  uint64_t* keys = KeysOf(args, blockIdx.x);
  const int count = blockIdx.x % args.classes == args.background ? 0 : SortCandidates(args, keys);
  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
  __shared__ float with_survivors[kWarp][kWarp];
  __shared__ float with_peer[kWarp][kWarp];
  __shared__ int shared_kept;
  int kept = 0;
  float threshold = args.overlap_threshold;
  for (int first = 0; first < count && kept < args.keep; first += kWarp) {
    const uint64_t key = keys[min(first + lane, count - 1)];
    const float4 box = LoadBox(args, image, BoxOf(key));
    const auto overlap_with = [&](int i) {
      return Overlap(box, LoadBox(args, image, BoxOf(keys[i])), args.extra);
    };
    float worst = -INFINITY;
    for (int i = warp; i < kept; i += kWarp) worst = MaxOrNan(worst, overlap_with(i));
    with_survivors[warp][lane] = worst;
    with_peer[warp][lane] = overlap_with(min(first + warp, count - 1));
    __syncthreads();
    if (warp == 0) {
      for (int i = 1; i < kWarp; ++i) worst = MaxOrNan(worst, with_survivors[i][lane]);
      for (int i = 0; i < min(kWarp, count - first) && kept < args.keep; ++i) {
        if (!(__shfl_sync(kWholeWarp, worst, i) <= threshold)) continue;
        if (lane == i) keys[kept] = key;
        ++kept;
        worst = MaxOrNan(worst, with_peer[i][lane]);
        if (args.eta < 1 && threshold > 0.5F) threshold *= args.eta;
      }
      shared_kept = kept;
    }
    __syncthreads();
    kept = shared_kept;
  }
  if (threadIdx.x == 0) args.survivors[blockIdx.x] = kept;
}

// Returns the sum of term(i) for i below `count`. All the threads of the block must call it.
template <typename Term>
__device__ int SumOver(int count, Term term) {
  using Reduce = cub::BlockReduce<int, kThreads>;
  __shared__ typename Reduce::TempStorage storage;
  __shared__ int total;
  int sum = 0;
  for (int i = threadIdx.x; i < count; i += kThreads) sum += term(i);
  __syncthreads();
  sum = Reduce(storage).Sum(sum);
  if (threadIdx.x == 0) total = sum;
  __syncthreads();
  return total;
}

// Returns how many indices below `count` satisfy `holds`, by binary search: those must come first.
template <typename Predicate>
__device__ int CountLeading(int count, Predicate holds) {
  int low = 0;
  while (low < count) {
    const int middle = (low + count) / 2;
    if (holds(middle)) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

// A survivor is chosen if fewer than `keep` of its image's survivors rank before it.
__global__ void ChooseKernel(const __grid_constant__ NmsArgs args) {
  AwaitInputs();
  const int own = blockIdx.x;
  const int first = own - own % args.classes;
  const int chosen = CountLeading(args.survivors[own], [&](int i) {
    const uint64_t score = KeysOf(args, own)[i] >> 32;
    const auto ahead_in = [&](int label) {
      const int list = first + label;
      if (list == own) return i;
      return CountLeading(args.survivors[list], [&](int j) {
        return KeysOf(args, list)[j] >> 32 < score + (list < own ? 1 : 0);
      });
    };
    return SumOver(args.classes, ahead_in) < args.keep;
  });
  if (threadIdx.x == 0) args.chosen[own] = chosen;
}

__global__ void WriteKernel(const __grid_constant__ NmsArgs args) {
  constexpr int kRowSize = 6;
  AwaitInputs();
  const int image = blockIdx.x / args.classes;
  const int label = blockIdx.x % args.classes;
  const auto chosen_in = [&](int first, int count) {
    return SumOver(count, [&](int i) { return args.chosen[first + i]; });
  };
  const int start = chosen_in(0, blockIdx.x);
  for (int i = threadIdx.x; i < args.chosen[blockIdx.x]; i += kThreads) {
    const int index = BoxOf(KeysOf(args, blockIdx.x)[i]);
    const float4 box = LoadBox(args, image, index);
    const float row[kRowSize] = {static_cast<float>(label),
                                 args.scores[blockIdx.x * args.count + index],
                                 box.x,
                                 box.y,
                                 box.z,
                                 box.w};
    for (int j = 0; j < kRowSize; ++j) args.rows[(start + i) * kRowSize + j] = row[j];
    args.indices[start + i] = image * args.count + index;
  }
  if (label == 0) args.counts[image] = chosen_in(blockIdx.x, args.classes);
  for (int i = chosen_in(0, gridDim.x) + ThreadIndex(); i < args.bound; i += gridDim.x * kThreads) {
    for (int j = 0; j < kRowSize; ++j) args.rows[i * kRowSize + j] = 0;
    args.indices[i] = 0;
  }
}

}  // namespace

void Launch(const Queue& queue, const NmsArgs& args) {
  const unsigned lists = args.images * args.classes;
  Start<NmsKernel>(queue, {lists, kNmsThreads}, args);
  Start<ChooseKernel>(queue, {lists}, args);
  Start<WriteKernel>(queue, {lists}, args);
}

}  // namespace skiff::cuda
