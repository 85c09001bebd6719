// Reductions, scans, softmax, LayerNorm and top-1. A "line" is the elements along the axis that
// they work on. Sums are taken in a fixed order, so that results repeat bit for bit.
#include <algorithm>
#include <limits>

#include "backends/cuda/kernels/epilogue.cuh"

namespace skiff::cuda {
namespace {

using Kind = ReductionArgs::Kind;

// A line has blockDim.x threads: a power of two up to a warp, or whole warps. Short lines share a
// block, so that it has 128 threads.
Grid ThreadsForLines(int lines, int threads_wanted) {
  const int width = threads_wanted <= kWarp ? std::bit_ceil<unsigned>(std::max(threads_wanted, 1))
                                            : std::min(Blocks(threads_wanted, kWarp) * kWarp, 1024);
  const int height = width <= kWarp ? 128 / width : 1;
  return {static_cast<unsigned>(Blocks(lines, height)), dim3(width, height)};
}

__device__ int LineIndex(bool backwards = false) {
  return BlockIndex(backwards) * blockDim.y + threadIdx.y;
}

// Gives all the threads of a line the combination of their values. All of the block must call it.
template <typename V, typename Function>
__device__ V CombineLine(V value, Function combine) {
  for (int distance = min(blockDim.x, kWarp) / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(kWholeWarp, value, distance));
  if (blockDim.x <= kWarp) return value;
  __shared__ V of_warp[kWarp];
  __syncthreads();
  if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = of_warp[0];
#pragma unroll 4
  for (int warp = 1; warp < blockDim.x / kWarp; ++warp) value = combine(value, of_warp[warp]);
  return value;
}

__device__ float SumLine(float value) {
  return CombineLine(value, [](float a, float b) { return a + b; });
}

template <typename V>
__device__ V Neutral(Kind kind) {
  using Limits = std::numeric_limits<V>;
  if (kind == Kind::kMax) return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  if (kind == Kind::kMin) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return kind == Kind::kProduct ? 1 : 0;
}

template <typename V>
__device__ V Combine(Kind kind, V a, V b) {
  if (kind == Kind::kMax) return b != b || b > a ? b : a;
  if (kind == Kind::kMin) return b != b || b < a ? b : a;
  return kind == Kind::kProduct ? a * b : a + b;
}

// One line of the input and of the result. Threads past the last line get an empty one.
template <typename V>
struct Line {
  __device__ explicit Line(const ReductionArgs& lines)
      : args(lines),
        present(LineIndex(lines.backwards) < lines.space.size),
        extent(present ? lines.extent : 0),
        starts(
            Locate(lines.space, LineIndex(lines.backwards), lines.in, lines.out, lines.indices)) {}

  __device__ V Load(int i) const { return LoadAs<V>(args.in, starts.at[0] + i * args.in_stride); }
  __device__ void Store(int i, V x) const {
    StoreAs(args.out, starts.at[1] + i * args.out_stride, x);
  }
  __device__ bool leads() const { return present && threadIdx.x == 0; }

  const ReductionArgs& args;
  bool present;
  int extent;
  Offsets<3> starts;
};

template <typename V>
__global__ void __launch_bounds__(1024) ReduceKernel(const __grid_constant__ ReductionArgs args) {
  const Line<V> line(args);
  AwaitInputs();
  const auto combine = [&](V a, V b) { return Combine(args.kind, a, b); };
  V result = Neutral<V>(args.kind);
  for (int i = threadIdx.x; i < line.extent; i += blockDim.x)
    result = combine(result, line.Load(i));
  result = CombineLine(result, combine);
  if (args.kind == Kind::kMean && (args.extent > 0 || std::is_floating_point_v<V>))
    result /= args.extent;
  if (line.leads()) line.Store(0, result);
}

// Returns the combination of the values of the lanes up to this one, in segments of `width` lanes.
template <typename V>
__device__ V ScanLanes(Kind kind, V x, int width) {
  for (int distance = 1; distance < width; distance *= 2) {
    const V before = __shfl_up_sync(kWholeWarp, x, distance, width);
    if (threadIdx.x % kWarp >= distance) x = Combine(kind, before, x);
  }
  return x;
}

// Floats are summed as doubles, since errors would pile up along a line.
template <typename V>
__global__ void __launch_bounds__(1024) ScanKernel(const __grid_constant__ ReductionArgs args) {
  __shared__ V of_warp[kWarp];
  const Line<V> line(args);
  const int width = min(blockDim.x, kWarp);
  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
  const int warps = blockDim.x / kWarp;
  AwaitInputs();
  V carry = Neutral<V>(args.kind);
  for (int first = 0; first < args.extent; first += blockDim.x) {
    const int i = first + threadIdx.x;
    V x = ScanLanes(args.kind, i < line.extent ? line.Load(i) : Neutral<V>(args.kind), width);
    V total = __shfl_sync(kWholeWarp, x, width - 1, width);
    if (warps > 1) {
      __syncthreads();
      if (lane == 0) of_warp[warp] = total;
      __syncthreads();
      const V totals =
          ScanLanes(args.kind, lane < warps ? of_warp[lane] : Neutral<V>(args.kind), kWarp);
      if (warp > 0) x = Combine(args.kind, __shfl_sync(kWholeWarp, totals, warp - 1), x);
      total = __shfl_sync(kWholeWarp, totals, warps - 1);
    }
    if (i < line.extent) line.Store(i, Combine(args.kind, carry, x));
    carry = Combine(args.kind, carry, total);
  }
}

// Finds the largest or the smallest element, and its first index. NaN counts as the largest.
template <typename V>
__global__ void __launch_bounds__(1024) Top1Kernel(const __grid_constant__ ReductionArgs args) {
  const Line<V> line(args);
  AwaitInputs();
  const auto better = [&](V a, V b) {
    return args.kind == Kind::kMax ? Combine(Kind::kMax, a, b) : b < a || a != a ? b : a;
  };
  const auto same = [](V a, V b) { return a == b || (a != a && b != b); };
  constexpr int kBatch = 8;
  V own = line.extent > 0 ? line.Load(0) : 0;
  int place = 0;
#pragma unroll 1
  for (int first = threadIdx.x; first < line.extent; first += kBatch * blockDim.x) {
    V x[kBatch];
    const auto index_of = [&](int i) {
      return min(first + i * static_cast<int>(blockDim.x), line.extent - 1);
    };
    if (args.in.dtype == DType::kFloat32) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i)
        x[i] = static_cast<const float*>(
            args.in.data)[line.starts.at[0] + index_of(i) * args.in_stride];
    } else {
#pragma unroll
      for (int i = 0; i < kBatch; ++i) x[i] = line.Load(index_of(i));
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const V next = better(own, x[i]);
      place = same(next, own) ? place : index_of(i);
      own = next;
    }
  }
  const V best = CombineLine(own, better);
  if (!same(own, best)) place = INT_MAX;
  place = CombineLine(place, [](int a, int b) { return min(a, b); });
  if (!line.leads()) return;
  line.Store(0, best);
  StoreAs<int64_t>(args.indices, line.starts.at[2], place);
}

// A thread keeps its first elements in registers, which on most lines are all of them.
constexpr int kSoftmaxKept = 8;

template <typename T>
__global__ void __launch_bounds__(1024) SoftmaxKernel(const __grid_constant__ ReductionArgs args) {
  const Line<float> line(args);
  AwaitInputs();
  const auto load = [&](int i) {
    return static_cast<float>(
        static_cast<const T*>(args.in.data)[line.starts.at[0] + i * args.in_stride]);
  };
  const auto store = [&](int i, float x) {
    StoreFloat(args.out.data, args.out.dtype, line.starts.at[1] + i * args.out_stride, x);
  };
  const int first_unkept = threadIdx.x + kSoftmaxKept * blockDim.x;
  float kept[kSoftmaxKept];
#pragma unroll
  for (int k = 0; k < kSoftmaxKept; ++k) {
    const int i = threadIdx.x + k * blockDim.x;
    kept[k] = i < line.extent ? load(i) : -INFINITY;
  }
  float top = -INFINITY;
#pragma unroll
  for (float x : kept) top = fmaxf(top, x);
  for (int i = first_unkept; i < line.extent; i += blockDim.x) top = fmaxf(top, load(i));
  top = CombineLine(top, [](float a, float b) { return fmaxf(a, b); });

  float total = 0;
#pragma unroll
  for (float& x : kept) total += x = FastExp(x - top);
  for (int i = first_unkept; i < line.extent; i += blockDim.x) total += FastExp(load(i) - top);
  const float factor = __fdividef(1, SumLine(total));

#pragma unroll
  for (int k = 0; k < kSoftmaxKept; ++k) {
    const int i = threadIdx.x + k * blockDim.x;
    if (i < line.extent) store(i, kept[k] * factor);
  }
  for (int i = first_unkept; i < line.extent; i += blockDim.x)
    store(i, FastExp(load(i) - top) * factor);
}

// A thread keeps its first kKept vectors in registers, which on most rows are all of them.
template <int kKept>
__global__ void __launch_bounds__(kKept == 1 ? 1024 : 128)
    LayerNormKernel(const __grid_constant__ LayerNormArgs args) {
  const int row = LineIndex();
  const int columns = row < args.rows ? args.columns : 0;
  const int own = threadIdx.x * kVectorSize;
  const int stride = blockDim.x * kVectorSize;
  EpilogueRunner<1> epilogue(args.epilogue, own, columns - own);
  epilogue.FetchConstants();
  AwaitInputs();
  Floats kept[kKept] = {};
  if (args.in.type == Encoding{DType::kFloat16} && args.in.aligned && columns % kVectorSize == 0) {
    Vector<__half> loaded[kKept] = {};
#pragma unroll
    for (int k = 0; k < kKept; ++k) {
      if (own + k * stride < columns)
        loaded[k] = Vector<__half>::Load(args.in.data, OffsetOf(args.in, row, own + k * stride));
    }
#pragma unroll
    for (int k = 0; k < kKept; ++k) loaded[k].Unpack(kept[k]);
  } else {
#pragma unroll
    for (int k = 0; k < kKept; ++k) {
      if (own + k * stride < columns)
        LoadFloats(args.in, row, own + k * stride, columns - own - k * stride, kept[k]);
    }
  }
  const auto average = [&](auto function) {
    float sum = 0;
    const auto add = [&](const Floats& x, int count) {
#pragma unroll
      for (int e = 0; e < kVectorSize; ++e) sum += e < count ? function(x[e]) : 0;
    };
#pragma unroll
    for (int k = 0; k < kKept; ++k) add(kept[k], columns - own - k * stride);
#pragma unroll 1
    for (int column = own + kKept * stride; column < columns; column += stride) {
      Floats x;
      LoadFloats(args.in, row, column, columns - column, x);
      add(x, columns - column);
    }
    return SumLine(sum) / args.columns;
  };
  const float mean = average([](float x) { return x; });
  const float factor =
      rsqrtf(average([&](float x) { return (x - mean) * (x - mean); }) + args.epsilon);

#pragma unroll 1
  for (int column = own, k = 0; column < columns; column += stride, ++k) {
    if (k > 0) {
      epilogue = EpilogueRunner<1>(args.epilogue, column, columns - column);
      epilogue.FetchConstants();
    }
    if (k >= kKept) LoadFloats(args.in, row, column, columns - column, kept[0]);
    Floats x[1];
#pragma unroll
    for (int e = 0; e < kVectorSize; ++e) {
      x[0][e] = (kept[0][e] - mean) * factor;
#pragma unroll
      for (int next = 1; next < kKept; ++next) kept[next - 1][e] = kept[next][e];
    }
    epilogue.Run({row}, x);
  }
}

// A block sums kSumVectors vectors of columns, with any other threads spread down the rows.
template <int kSumVectors>
__global__ void SumRowsKernel(const __grid_constant__ SumRows args, const Divisor column_blocks,
                              const Divisor parts, const int part_rows, const bool backwards) {
  constexpr int kSumRows = kThreads / kSumVectors;
  const auto [out_row, column_block] = Divide(BlockIndex(backwards), column_blocks);
  const auto [group, part] = Divide(out_row, parts);
  const int column = (column_block * kSumVectors + threadIdx.x % kSumVectors) * kVectorSize;
  const int count = args.columns - column;
  const int end = count > 0 ? min((part + 1) * part_rows, args.rows) : 0;
  AwaitInputs();
  Floats sums[1] = {};
  const auto add = [&](const Floats& x) {
#pragma unroll
    for (int e = 0; e < kVectorSize; ++e) sums[0][e] += x[e];
  };
  Floats x;
  int row = part * part_rows + threadIdx.x / kSumVectors;
  if (args.in.type.bytes() < 4 && args.in.aligned && args.rows > kSumRows) {
    // The sums of a last vector's columns past the end are never stored.
    constexpr int kBatch = 4;
#pragma unroll 1
    for (; row < end; row += kBatch * kSumRows) {
      NarrowVector batch[kBatch] = {};
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int at = OffsetOf(args.in, group * args.rows + row + i * kSumRows, column);
        if (row + i * kSumRows < end)
          batch[i] = NarrowVector::Load(args.in.data, args.in.type.dtype, at);
      }
#pragma unroll
      for (const NarrowVector& vector : batch) {
        vector.Unpack(args.in.type.dtype, x);
        add(x);
      }
    }
    ApplyScale(args.in.type, sums[0]);
  }
#pragma unroll 2
  for (; row < end; row += kSumRows) {
    LoadFloats(args.in, group * args.rows + row, column, count, x);
    add(x);
  }
  if constexpr (kSumRows == 1) {
#pragma unroll
    for (float& sum : sums[0]) sum /= args.divisor;
  } else {
    __shared__ float of_warp[kThreads / kWarp][kVectorSize][kSumVectors];
#pragma unroll
    for (int e = 0; e < kVectorSize; ++e) {
#pragma unroll
      for (int distance = kSumVectors; distance < kWarp; distance *= 2)
        sums[0][e] += __shfl_xor_sync(kWholeWarp, sums[0][e], distance);
      if (threadIdx.x % kWarp < kSumVectors)
        of_warp[threadIdx.x / kWarp][e][threadIdx.x % kWarp] = sums[0][e];
    }
    __syncthreads();
    if (threadIdx.x >= kWarp) return;
    // Each lane of the first warp finishes one column.
    float total = 0;
#pragma unroll
    for (const auto& sums_of_warp : of_warp)
      total += sums_of_warp[threadIdx.x / kSumVectors][threadIdx.x % kSumVectors];
    total /= args.divisor;
#pragma unroll
    for (int e = 0; e < kVectorSize; ++e)
      sums[0][e] = __shfl_sync(kWholeWarp, total, e * kSumVectors + threadIdx.x % kSumVectors);
    if (threadIdx.x >= kSumVectors) return;
  }
  EpilogueRunner<1>(args.epilogue, column, count).FetchAndRun({out_row}, sums);
}

}  // namespace

void Launch(const Queue& queue, const ReductionArgs& args) {
  const bool floats = HoldsFloats(args.in);
  // Where lines lie side by side, a thread for each reads memory in order.
  const bool side_by_side = args.in_stride != 1 && args.space.size >= 256 * queue.multiprocessors;
  const int threads = side_by_side ? 1 : Blocks(args.extent, kSoftmaxKept);
  const Grid grid = ThreadsForLines(args.space.size, threads);
  switch (args.work) {
    case ReductionArgs::Work::kReduce:
      return StartEither<ReduceKernel<float>, ReduceKernel<int64_t>>(floats, queue, grid, args);
    case ReductionArgs::Work::kTop1:
      return StartEither<Top1Kernel<float>, Top1Kernel<int64_t>>(floats, queue, grid, args);
    case ReductionArgs::Work::kSoftmax:
      return StartEither<SoftmaxKernel<__half>, SoftmaxKernel<float>>(
          args.in.dtype == DType::kFloat16, queue, grid, args);
    case ReductionArgs::Work::kScan:
      // Many lines fill the device with a warp each, which needs no barriers.
      const int width = side_by_side                              ? 1
                        : args.space.size > queue.multiprocessors ? kWarp
                                                                  : args.extent;
      return StartEither<ScanKernel<double>, ScanKernel<int64_t>>(
          floats, queue, ThreadsForLines(args.space.size, width), args);
  }
}

void Launch(const Queue& queue, const LayerNormArgs& args) {
  // Many rows get a warp each, which needs no barriers; few get all the threads that they can use.
  constexpr int kKept = 4;
  const int vectors = Blocks(args.columns, kVectorSize);
  if (vectors > kWarp && vectors <= kKept * kWarp && args.rows >= 8 * queue.multiprocessors)
    return Start<LayerNormKernel<kKept>>(queue, ThreadsForLines(args.rows, kWarp), args);
  Start<LayerNormKernel<1>>(queue, ThreadsForLines(args.rows, vectors), args);
}

void Launch(const Queue& queue, const SumRows& args) {
  // Where there are many short sums, each has a thread of its own.
  constexpr int kSharedVectors = kWarp / kVectorSize;
  const int vectors = Blocks(args.columns, kVectorSize);
  const bool is_own = args.rows <= 2 * kThreads / kSharedVectors && vectors >= kThreads / 2 &&
                      int64_t{args.groups} * vectors >= int64_t{kThreads} * queue.multiprocessors;
  const Divisor column_blocks(Blocks(vectors, is_own ? kThreads : kSharedVectors));
  StartEither<SumRowsKernel<kThreads>, SumRowsKernel<kSharedVectors>>(
      is_own, queue, {static_cast<unsigned>(args.groups * args.parts * column_blocks.value)}, args,
      column_blocks, Divisor(args.parts), Blocks(args.rows, args.parts), queue.backwards);
}

}  // namespace skiff::cuda
