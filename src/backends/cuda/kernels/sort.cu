// Top-k, sorts and scatters. All turn their elements into keys, and sort those with one merge sort,
// which has a thread for each key and so suits many short lines as well as one long line.
#include <cub/block/block_scan.cuh>
#include <utility>

#include "backends/cuda/kernels/common.cuh"
#include "backends/cuda/kernels/sort.h"

namespace skiff::cuda {
namespace {

constexpr int kIndexBits = 32;

__device__ SortKey KeyOf(uint64_t order, int index) { return SortKey{order} << kIndexBits | index; }
__device__ int IndexOf(SortKey key) { return static_cast<int>(key); }
__device__ uint64_t OrderOf(SortKey key) { return static_cast<uint64_t>(key >> kIndexBits); }

// ---- Sorting

constexpr int kFanIn = 32;  // A pass merges this many runs into one.

// A key's place in the merged run is the number of smaller keys in all its runs. The binary
// searches of several runs go in step, so that their loads overlap. `run` is a power of two.
__global__ void MergeKernel(const SortKey* from, SortKey* to, const Divisor count, const int total,
                            const int run) {
  constexpr int kBatch = 8;
  AwaitInputs();
  if (ThreadIndex() >= total) return;
  const int own = Divide(ThreadIndex(), count).rest;
  const int64_t merged = int64_t{run} * kFanIn;
  const int place = static_cast<int>(own & (merged - 1));
  const int start = ThreadIndex() - place;
  const int64_t size = min(merged, int64_t{count.value - own + place});
  const SortKey* keys = from + start;
  const SortKey key = keys[place];
  int rank = 0;
  for (int64_t first = 0; first < size; first += int64_t{kBatch} * run) {
    int smaller[kBatch] = {};
    // The last step, of 1 again, finds a run whose keys are all smaller.
    for (int span = run; span > 0; span /= 2) {
      const int step = max(span / 2, 1);
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int64_t at = first + int64_t{i} * run + smaller[i] + step - 1;
        smaller[i] += keys[at < size ? at : place] < key ? step : 0;
      }
    }
#pragma unroll
    for (const int part : smaller) rank += part;
  }
  to[start + rank] = key;
}

// Sorts each line of `count` keys in `buffers.keys`, and returns the buffer where they end up.
const SortKey* Sort(const Queue& queue, SortBuffers buffers, int lines, int count) {
  for (int64_t run = 1; run < count; run *= kFanIn) {
    Start<MergeKernel>(queue, ThreadEach(queue, lines * count),
                       static_cast<const SortKey*>(buffers.keys), buffers.spare, Divisor(count),
                       lines * count, static_cast<int>(run));
    std::swap(buffers.keys, buffers.spare);
  }
  return buffers.keys;
}

// ---- Top-k

__device__ int OrderBits(const Array& in) { return in.dtype == DType::kInt64 ? 64 : 32; }

// Returns the key of element `index` of the line at `start`. Better elements have smaller keys.
__device__ SortKey LoadKey(const TopKArgs& args, int start, int index) {
  const int at = start + index * args.in_stride;
  const int bits = OrderBits(args.in);
  uint64_t order;
  if (HoldsFloats(args.in)) {
    const float x = LoadAs<float>(args.in, at) + 0.0F;  // The addition makes both zeros equal.
    const uint32_t word = __float_as_uint(x);
    order = x != x ? ~0U : word >> 31 != 0 ? ~word : word | 1U << 31;
  } else {
    order = LoadAs<int64_t>(args.in, at) + (uint64_t{1} << (bits - 1));
  }
  return KeyOf(args.largest ? ~order & ~uint64_t{0} >> (64 - bits) : order, index);
}

__global__ void AllKeysKernel(const __grid_constant__ TopKArgs args, const Divisor extent) {
  const auto [line, index] = Divide(ThreadIndex(), extent);
  const auto [at] = Locate(args.space, line, args.in);
  AwaitInputs();
  if (line < args.space.size) args.buffers.keys[ThreadIndex()] = LoadKey(args, at[0], index);
}

constexpr int kDigitBits = 10;
constexpr int kSelectThreads = 1 << kDigitBits;

// Radix selection: a block finds the digits of its line's k-th key from the top, with a histogram
// for each, until exactly k keys are no greater in those digits. It stores those, in any order.
__global__ void __launch_bounds__(kSelectThreads)
    BestKeysKernel(const __grid_constant__ TopKArgs args) {
  using Scan = cub::BlockScan<int, kSelectThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage storage;
  __shared__ int histogram[kSelectThreads];
  __shared__ int chosen_digit, chosen_count, wanted, stored;
  const auto [at] = Locate(args.space, blockIdx.x, args.in);
  const int start = at[0];
  if (threadIdx.x == 0) wanted = args.k, stored = 0;
  AwaitInputs();

  SortKey prefix = 0;
  int shift = OrderBits(args.in) + kIndexBits;
  do {
    const int width = min(shift, kDigitBits);
    shift -= width;
    histogram[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll 4
    for (int i = threadIdx.x; i < args.extent; i += kSelectThreads) {
      const SortKey digits = LoadKey(args, start, i) >> shift;
      if (digits >> width == prefix)
        atomicAdd(histogram + (static_cast<int>(digits) & ((1 << width) - 1)), 1);
    }
    const int missing = wanted;
    __syncthreads();
    const int count = histogram[threadIdx.x];
    int before;
    Scan(storage).ExclusiveSum(count, before);
    if (before < missing && missing <= before + count)
      chosen_digit = threadIdx.x, chosen_count = count, wanted = missing - before;
    __syncthreads();
    prefix = prefix << width | chosen_digit;
  } while (chosen_count != wanted);

  SortKey* keys = args.buffers.keys + blockIdx.x * args.k;
#pragma unroll 4
  for (int i = threadIdx.x; i < args.extent; i += kSelectThreads) {
    const SortKey key = LoadKey(args, start, i);
    if (key >> shift <= prefix) keys[atomicAdd(&stored, 1)] = key;
  }
}

__global__ void StoreBestKernel(const __grid_constant__ TopKArgs args, const SortKey* sorted,
                                const Divisor k) {
  const auto [line, place] = Divide(ThreadIndex(), k);
  const auto [at] = Locate(args.space, line, args.in, args.values, args.indices);
  AwaitInputs();
  if (line >= args.space.size) return;
  const int index = IndexOf(sorted[line * args.sorted_count() + place]);
  const int from = at[0] + index * args.in_stride;
  const int to = at[1] + place * args.values_stride;
  HoldsFloats(args.in) ? StoreAs(args.values, to, LoadAs<float>(args.in, from))
                       : StoreAs(args.values, to, LoadAs<int64_t>(args.in, from));
  StoreAs<int64_t>(args.indices, at[2] + place * args.indices_stride, index);
}

// ---- Scatters

using Combine = ScatterArgs::Combine;

// Returns the place along the axis that an update goes to. If its index is out of range, this
// reports that, and returns 0.
__device__ int PlaceOf(const ScatterArgs& args, int position) {
  const auto index = LoadAs<int64_t>(args.indices, position * args.indices.strides[0]);
  if (index >= -args.extent && index < args.extent) return index < 0 ? index + args.extent : index;
  Report(args.sink, Fault::Kind::kIndexOutOfRange, index, args.extent);
  return 0;
}

__global__ void PlaceKeysKernel(const __grid_constant__ ScatterArgs args) {
  AwaitInputs();
  if (ThreadIndex() < args.count)
    args.buffers.keys[ThreadIndex()] = KeyOf(PlaceOf(args, ThreadIndex()), ThreadIndex());
}

template <typename V>
__device__ V Combined(Combine how, V old, V update) {
  using Wrapping = std::conditional_t<std::is_floating_point_v<V>, V, uint64_t>;
  switch (how) {
    case Combine::kAdd:
      return static_cast<Wrapping>(old) + static_cast<Wrapping>(update);
    case Combine::kMul:
      return static_cast<Wrapping>(old) * static_cast<Wrapping>(update);
    case Combine::kMax:
      return old < update ? update : old;
    case Combine::kMin:
      return update < old ? update : old;
    case Combine::kAssign:
      break;
  }
  return update;
}

// Sorting has put the updates of each place together, in their order. One thread combines them in
// turn, so the result is the CPU's. Of assignments, only the last counts.
template <typename V>
__global__ void ScatterKernel(const __grid_constant__ ScatterArgs args, const SortKey* sorted) {
  const auto [at] = Locate(args.space, ThreadIndex(), args.updates, args.out, args.position);
  AwaitInputs();
  if (ThreadIndex() >= args.space.size) return;
  const int own = at[2];
  const uint64_t place = OrderOf(sorted[own]);
  const auto shares_place = [&](int i) {
    return i >= 0 && i < args.count && OrderOf(sorted[i]) == place;
  };
  if (shares_place(args.combine == Combine::kAssign ? own + 1 : own - 1)) return;
  const int to = at[1] + static_cast<int>(place) * args.stride;
  V result = LoadAs<V>(args.out, to);
  for (int i = own; shares_place(i); ++i) {
    const int from = at[0] + (IndexOf(sorted[i]) - own) * args.updates_stride;
    result = Combined(args.combine, result, LoadAs<V>(args.updates, from));
  }
  StoreAs(args.out, to, result);
}

// A sum of integers is the same in any order, so counting needs no sort.
__global__ void CountKernel(const __grid_constant__ ScatterArgs args) {
  const auto [at] = Locate(args.space, ThreadIndex(), args.updates, args.out, args.position);
  AwaitInputs();
  if (ThreadIndex() >= args.space.size) return;
  const int to = at[1] + PlaceOf(args, at[2]) * args.stride;
  const auto update = LoadAs<int64_t>(args.updates, at[0]);
  if (args.out.dtype == DType::kInt64) {
    atomicAdd(static_cast<unsigned long long*>(args.out.data) + to, update);
  } else {
    atomicAdd(static_cast<unsigned*>(args.out.data) + to, static_cast<unsigned>(update));
  }
}

}  // namespace

void Launch(const Queue& queue, const TopKArgs& args) {
  const int lines = args.space.size;
  if (args.sorted_count() == args.extent) {
    Start<AllKeysKernel>(queue, ThreadEach(queue, lines * args.extent), args, Divisor(args.extent));
  } else {
    Start<BestKeysKernel>(queue, {static_cast<unsigned>(lines), kSelectThreads}, args);
  }
  const SortKey* sorted = Sort(queue, args.buffers, lines, args.sorted_count());
  Start<StoreBestKernel>(queue, ThreadEach(queue, lines * args.k), args, sorted, Divisor(args.k));
}

void Launch(const Queue& queue, const ScatterArgs& args) {
  const Grid grid = ThreadEach(queue, args.space.size);
  if (args.combine == Combine::kAdd &&
      (args.out.dtype == DType::kInt64 || args.out.dtype == DType::kInt32)) {
    return Start<CountKernel>(queue, grid, args);
  }
  Start<PlaceKeysKernel>(queue, ThreadEach(queue, args.count), args);
  const SortKey* sorted = Sort(queue, args.buffers, 1, args.count);
  StartEither<ScatterKernel<float>, ScatterKernel<int64_t>>(HoldsFloats(args.out), queue, grid,
                                                            args, sorted);
}

}  // namespace skiff::cuda
