// Large 3x3 and 5x5 depthwise convolutions. A thread keeps the weights of a few channels in
// registers, and walks down a strip of the image. It loads each input line once, and adds it to the
// running sums of all the output lines that need it, so nearly all its instructions are FMAs.
#include <optional>

#include "backends/cuda/kernels/bands.cuh"
#include "backends/cuda/kernels/epilogue.cuh"

namespace skiff::cuda {
namespace {

constexpr int kStripCells = 4;  // A strip is this many output cells wide.
constexpr int kWalkThreads = 128;
constexpr int kResident = 3;    // This many blocks share a multiprocessor.
constexpr int kStepsAhead = 2;  // Lines are prefetched into L2 this early.

struct Walk {
  Divisor groups;  // A cell has this many threads' worth of channels.
  Divisor strips;
  Divisor bands;
  int band_lines = 0;
  bool backwards = false;
  FixedEpilogue epilogue;  // A step has too few results for a list to be worth interpreting.
};

template <typename T, int kCount>
struct alignas(sizeof(T) * kCount) Channels {
  static constexpr int kBytes = sizeof(T) * kCount;
  static constexpr int kWords = (kBytes + 3) / 4;
  std::conditional_t<kBytes == 2, uint16_t, uint32_t> words[kWords];

  __device__ float operator[](int i) const {
    const uint32_t word = words[i * sizeof(T) / 4];
    return ElementOf<T>(&word, i % (4 / sizeof(T)));
  }
};

// Returns the address `count` * `bytes` further on, in global memory. This takes one instruction,
// where the compiler's own arithmetic takes four, and registers for the parts that it hoists.
template <typename T>
__device__ T* Stepped(const void* address, int count, int bytes) {
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(address) : "r"(count), "r"(bytes));
  __builtin_assume(__isGlobal(address));
  return static_cast<T*>(const_cast<void*>(address));
}

// Stores the first `cells` cells of a strip as T.
template <typename T, int kValues>
__device__ void StoreStrip(const float (&values)[kValues], void* to, int step, int cells) {
  constexpr int kChannels = kValues / kStripCells;
  using Cell = Channels<T, kChannels>;
  uint32_t words[kStripCells * Cell::kWords];
  if constexpr (sizeof(T) == 1) {
#pragma unroll
    for (int cell = 0; cell < kStripCells; ++cell) {
      const float* x = values + cell * kChannels;
      const float four[] = {x[0], x[1], kChannels > 2 ? x[2] : 0, kChannels > 2 ? x[3] : 0};
      words[cell] = PackBytes(four);
    }
  } else if constexpr (sizeof(T) == 2) {
    PackHalves(values, words);
  } else {
#pragma unroll
    for (int v = 0; v < kValues; ++v) words[v] = __float_as_uint(values[v]);
  }
#pragma unroll
  for (int cell = 0; cell < kStripCells; ++cell) {
    Cell result;
#pragma unroll
    for (int w = 0; w < Cell::kWords; ++w) result.words[w] = words[cell * Cell::kWords + w];
    Cell* const address = Stepped<Cell>(to, cell, step);
    if (cell < cells) *address = result;
  }
}

template <typename T, int kSize>
constexpr int kChannelsOfThread = sizeof(T) < 4 && kSize == 3 ? 4 : 2;

template <typename T, int kSize, int kStrideY, int kStrideX>
__global__ void __launch_bounds__(kWalkThreads, kResident)
    WalkKernel(const __grid_constant__ Depthwise args, const __grid_constant__ Walk walk) {
  constexpr int kChannels = kChannelsOfThread<T, kSize>;
  constexpr int kSpan = (kStripCells - 1) * kStrideX + kSize;
  constexpr int kOpen = (kSize + kStrideY - 1) / kStrideY;  // This many lines have running sums.
  constexpr int kValues = kStripCells * kChannels;
  using Cell = Channels<T, kChannels>;
  using Constants = Channels<float, kChannels>;

  const auto [place, group] = Divide(ThreadIndex(walk.backwards), walk.groups);
  const auto [band_of_all, strip] = Divide(place, walk.strips);
  const auto [image, band] = Divide(band_of_all, walk.bands);
  const int channel = group * kChannels;
  Constants weights[kSize * kSize];
#pragma unroll
  for (int tap = 0; tap < kSize * kSize; ++tap)
    weights[tap] = reinterpret_cast<const Constants*>(args.weights + tap * args.channels)[group];
  if (sizeof(T) < 4 && args.in.type.scale != 0) {
#pragma unroll
    for (int i = 0; i < kSize * kSize * kChannels; ++i) {
      uint32_t& word = weights[i / kChannels].words[i % kChannels];
      word = __float_as_uint(__uint_as_float(word) * args.in.type.scale);
    }
  }
  Constants bias = {};
  if (args.epilogue.bias != nullptr)
    bias = reinterpret_cast<const Constants*>(args.epilogue.bias)[group];

  __shared__ Rescaler<kChannels> rescalers[kWalkThreads];  // There are no registers left for them.
  if (walk.epilogue.rescale)
    rescalers[threadIdx.x] = Rescaler<kChannels>::Load(walk.epilogue, channel);

  const Image& in = args.in;
  const Matrix& out = args.epilogue.out;
  const int first_line = band * walk.band_lines;
  const int end_line = min(first_line + walk.band_lines, args.y.output.value);
  const int first_x = strip * kStripCells;
  const int left = first_x * kStrideX - args.x.pad;
  const int top = -args.y.pad;
  const int bottom = min(in.height, top + (end_line - 1) * kStrideY + kSize);
  // Pointers step from line to line, and these strides count bytes.
  const int in_step = in.x_stride * sizeof(T);
  const int out_bytes = sizeof(T) < 4 ? out.type.bytes() : sizeof(T);
  const int out_step = out.inner_stride * out_bytes;
  int step = max(first_line, min(args.y.pad / kStrideY, kOpen - 1));
  int y = top + step * kStrideY;
  const T* from =
      static_cast<const T*>(in.data) + channel +
      (image * int64_t{in.image_stride} + y * int64_t{in.y_stride} + left * int64_t{in.x_stride});
  char* to = static_cast<char*>(out.data) + channel * out_bytes +
             ((image * int64_t{args.y.output.value} + first_line) * args.x.output.value + first_x) *
                 out_step;
  uint32_t columns_inside = 0;
#pragma unroll
  for (int j = 0; j < kSpan; ++j)
    columns_inside |= (static_cast<unsigned>(left + j) < in.width) << j;
  const int cells = args.x.output.value - first_x;
  // The threads that share a sector of memory prefetch one cell each.
  const int prefetched = kSize / 2 + group % kStripCells * kStrideX;
  AwaitInputs();
  if (image >= args.images) return;

  // Step i reads the kStrideY input lines with which the window of output line i starts.
  Cell loaded[kStrideY][kSpan];
  const auto load = [&] {
#pragma unroll
    for (int s = 0; s < kStrideY; ++s, ++y, from += in.y_stride) {
      const uint32_t inside = y >= 0 && y < bottom ? columns_inside : 0;
#pragma unroll
      for (int j = 0; j < kSpan; ++j) {
        loaded[s][j] = {};
        if (inside & 1 << j) loaded[s][j] = *Stepped<const Cell>(from, j, in_step);
      }
      if (y + kStepsAhead * kStrideY >= bottom) continue;
#pragma unroll
      for (int j = 0; j < kStrideX; ++j) {
        if (inside >> prefetched & 1 << j)
          PrefetchToCache(Stepped<const Cell>(
              Stepped<const T>(from, in.y_stride, kStepsAhead * kStrideY * sizeof(T)),
              prefetched + j, in_step));
      }
    }
  };
  const auto store = [&](float(&values)[kValues]) {
    Activate<false>(walk.epilogue, values,
                    [&] { rescalers[threadIdx.x].template Apply<kStripCells>(values); });
    if constexpr (sizeof(T) == 4) {
      StoreStrip<float>(values, to, out_step, cells);
    } else if (out_bytes == 1) {
      StoreStrip<int8_t>(values, to, out_step, cells);
    } else {
      RoundIfScaled(out.type, values);
      StoreStrip<__half>(values, to, out_step, cells);
    }
    to = Stepped<char>(to, args.x.output.value, out_step);
  };

  // sums[k] belongs to the output line that started k steps ago. In each step the sums move on by
  // one place, which costs nothing where an FMA follows.
  float sums[kOpen][kValues];
  const auto move_on = [&] {
#pragma unroll
    for (int i = kOpen * kValues - 1; i >= 0; --i) {
      const int k = i / kValues, v = i % kValues;
      sums[k][v] = k > 0 ? sums[k - 1][v] : bias[v % kChannels];
    }
  };
#pragma unroll
  for (int k = 0; k < kOpen - 1; ++k) move_on();
  // From here on, `step` counts from the first that completes a line.
  step -= first_line + kOpen - 1;
  load();
#pragma unroll 1
  for (; y - kStrideY < bottom; ++step) {
    float x[kStrideY][kSpan][kChannels];
#pragma unroll
    for (int i = 0; i < kStrideY * kSpan * kChannels; ++i) {
      const int s = i / (kSpan * kChannels), j = i / kChannels % kSpan, c = i % kChannels;
      x[s][j][c] = loaded[s][j][c];
    }
    load();
    move_on();
#pragma unroll
    for (int tap = kSize * kSize - 1; tap >= 0; --tap) {
      const int line = tap / kSize;
#pragma unroll
      for (int v = 0; v < kValues; ++v) {
        sums[line / kStrideY][v] +=
            x[line % kStrideY][v / kChannels * kStrideX + tap % kSize][v % kChannels] *
            weights[tap][v % kChannels];
      }
    }
    if (step >= 0) store(sums[kOpen - 1]);
  }
#pragma unroll 1
  for (; step < end_line - first_line; ++step) {
    move_on();
    if (step >= 0) store(sums[kOpen - 1]);
  }
}

template <typename T, int kSize, int kStrideY, int kStrideX>
void LaunchWalk(const Queue& queue, const Depthwise& args, Walk walk) {
  constexpr int kStepsToStart = 2;
  walk.groups = Divisor(args.channels / kChannelsOfThread<T, kSize>);
  walk.strips = Divisor(Blocks(args.x.output.value, kStripCells));
  const int64_t threads_of_band = int64_t{args.images} * walk.strips.value * walk.groups.value;
  walk.band_lines =
      ChooseBandLines(queue.multiprocessors * kResident * kWalkThreads, threads_of_band,
                      args.y.output.value, (kSize - 1) / kStrideY + kStepsToStart);
  walk.bands = Divisor(Blocks(args.y.output.value, walk.band_lines));
  walk.backwards = queue.backwards;
  const int blocks = Blocks(threads_of_band * walk.bands.value, kWalkThreads);
  Start<WalkKernel<T, kSize, kStrideY, kStrideX>>(
      queue, {static_cast<unsigned>(blocks), kWalkThreads}, args, walk);
}

template <typename T, int kSize>
void LaunchWalk(const Queue& queue, const Depthwise& args, const Walk& walk) {
  if (args.y.stride == 1) {
    args.x.stride == 1 ? LaunchWalk<T, kSize, 1, 1>(queue, args, walk)
                       : LaunchWalk<T, kSize, 1, 2>(queue, args, walk);
  } else {
    args.x.stride == 1 ? LaunchWalk<T, kSize, 2, 1>(queue, args, walk)
                       : LaunchWalk<T, kSize, 2, 2>(queue, args, walk);
  }
}

template <typename T>
void LaunchWalk(const Queue& queue, const Depthwise& args, const Walk& walk) {
  args.x.size.value == 3 ? LaunchWalk<T, 3>(queue, args, walk)
                         : LaunchWalk<T, 5>(queue, args, walk);
}

}  // namespace

bool TryLaunchWalk(const Queue& queue, const Depthwise& args) {
  const int size = args.x.size.value;
  const auto suits = [&](const WindowAxis& axis) {
    return axis.size.value == size && axis.stride <= 2 && axis.dilation == 1 && axis.pad >= 0;
  };
  const Matrix& out = args.epilogue.out;
  const int64_t cells = int64_t{args.images} * args.y.output.value * args.x.output.value;
  // Below this many products for each multiprocessor, a thread for each cell is done sooner.
  constexpr int64_t kLeastProducts = 250'000;
  const std::optional<FixedEpilogue> epilogue = AsFixed(args.epilogue);
  if (!epilogue || epilogue->activation.kind == EpilogueArgs::Kind::kGelu ||
      args.epilogue.scale != nullptr || (size != 3 && size != 5) || !suits(args.y) ||
      !suits(args.x) ||
      cells * args.channels * size * size < kLeastProducts * queue.multiprocessors ||
      std::max(args.in.x_stride, out.inner_stride) > INT_MAX / sizeof(float) ||
      !args.has_finite_weights || !args.in.aligned || args.channels % kVectorSize != 0 ||
      !out.aligned || (out.type.bytes() == 4) != (args.in.type.bytes() == 4) ||
      out.inner.value < cells) {
    return false;
  }
  WithElementType(args.in.type.dtype,
                  [&]<typename T>(T) { LaunchWalk<T>(queue, args, {.epilogue = *epilogue}); });
  return true;
}

}  // namespace skiff::cuda
