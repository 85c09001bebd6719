// A network's first convolution and the max pool after it, on Hopper. The convolution's result is
// the largest tensor of such a network, and here it never leaves the registers.
//
// A block walks down a strip of the image, and keeps its last lines in shared memory. There, two
// cells of four halves are one unit, so at a stride of 2 each window starts one unit after the one
// before, and the tensor cores can read a line's windows where they lie. The filters are the other
// operand, and stay in registers. A thread thus gets the sums of two filters along the line. It
// pools them first, and runs the epilogue, which keeps their order, on the quarter that is left.
#include "backends/cuda/kernels/bands.cuh"
#include "backends/cuda/kernels/gemm_tile.cuh"

namespace skiff::cuda {
namespace {

constexpr int kStemThreads = 4 * kWarp;
constexpr int kResident = 3;
constexpr int kMostFilters = 64;
constexpr int kStride = 2;  // It is that of both the convolution and the pool.
constexpr int kLineUnits = 64;
constexpr int kStripCells = 30;  // A line holds the windows of this many pooled cells.
// A window's last unit has a cell too many. Its weights are zeros, but those would not stop an
// infinity or a NaN. So each line is followed by a copy that lacks every other cell.
constexpr int kLineBytes = 2 * kLineUnits * kUnitBytes;
constexpr int kStepLines = kStride * kStride;  // Each pooled line takes this many more.
constexpr int kStepsAhead = 3;
constexpr int kRingLines = (kStepsAhead + 1) * kStepLines;

struct Bands {
  Divisor strips;
  Divisor bands;
  int lines = 0;  // It counts the pooled lines of one band.
};

#if SKIFF_HOPPER

using Sums = float[kLineUnits / 2];  // Sum i is of filter i / 2 % 2, and of cell CellOf(i).
__device__ int CellOf(int i) { return i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2; }

// A thread's part of one step's lines, on its way to shared memory: a unit of every other line.
class StepCells {
 public:
  __device__ void Load(const GemmArgs& args, int image, int top, int left) {
    const Image& in = args.in;
    const float* data = static_cast<const float*>(in.data) + image * in.image_stride;
#pragma unroll
    for (int i = 0; i < 2 * kCount; ++i) {
      const unsigned y = top + LineOf(i / 2);
      const unsigned x = left + threadIdx.x % kLineUnits * 2 + i % 2;
      const int channels = y < in.height && x < in.width ? args.channels.value : 0;
      const int at = y * in.y_stride + x * in.x_stride;
#pragma unroll
      for (int c = 0; c < kFirstChannels; ++c) {
        float& value = values_[i * kFirstChannels + c];
        value = 0;
        if (c < channels) value = data[at + c * in.channel_stride];
      }
    }
  }

  __device__ void Store(const Quantization& quantization, int step, uint4* ring) {
    Quantize(quantization, values_);
    uint32_t words[kCount * 4];
    PackHalves(values_, words);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int line = (step * kStepLines + LineOf(i)) % kRingLines;
      uint4* to = ring + line * (kLineBytes / kUnitBytes) + threadIdx.x % kLineUnits;
      to[0] = {words[4 * i], words[4 * i + 1], words[4 * i + 2], words[4 * i + 3]};
      to[kLineUnits] = {words[4 * i], words[4 * i + 1], 0, 0};
    }
  }

 private:
  static constexpr int kCount = kStepLines * kLineUnits / kStemThreads;
  __device__ static unsigned LineOf(int i) { return (i * kStemThreads + threadIdx.x) / kLineUnits; }

  float values_[kCount * 2 * kFirstChannels];
};

// A thread's two adjacent filters.
template <int kSize>
class Filters {
 public:
  // A filter with a negative scale is negated, so that its greatest sum gives its greatest result.
  __device__ explicit Filters(const GemmArgs& args) {
    const EpilogueArgs& epilogue = args.epilogue;
#pragma unroll
    for (int f = 0; f < 2; ++f) {
      const int filter = min(first() + f, args.shape.columns - 1);
      const float scale = epilogue.scale != nullptr ? epilogue.scale[filter] : 1;
      const float bias = epilogue.bias != nullptr ? epilogue.bias[filter] : -0.0F;
      scales_[f] = fabsf(scale) * epilogue.tail.a;
      biases_[f] = bias * epilogue.tail.a + epilogue.tail.b;
      const char* weights = static_cast<const char*>(args.weights) + threadIdx.x % 4 * 4;
#pragma unroll
      for (int unit = 0; unit < 2 * kSize * kLineMmas; ++unit) {
        // The shuffle of the columns is its own inverse.
        const char* pair = weights + unit / kUnits * PlaneStride(args.shape) +
                           Swizzle(ColumnAt(filter), unit % kUnits);
        weights_[unit / 2][unit % 2 * 2 + f] =
            *reinterpret_cast<const uint32_t*>(pair) ^ (scale < 0 ? 0x80008000 : 0);
      }
    }
  }

  __device__ static int first() { return threadIdx.x / 4 * 2; }
  __device__ float Scaled(int f, float sum) const { return sum * scales_[f] + biases_[f]; }

  // Convolves the band's line `line`. Bit i of `inside` is set if sum i is of a cell of the image,
  // and not of the pool's padding.
  __device__ void Convolve(uint32_t ring, unsigned line, uint32_t inside, Sums& sums) const {
#pragma unroll
    for (int i = 0; i < kLineUnits / 2; ++i) sums[i] = inside >> (i & ~2) & 1 ? 0 : -INFINITY;
    Pin(sums);
    WgmmaFence();
#pragma unroll
    for (int i = 0; i < kSize * kLineMmas; ++i) {
      const uint32_t start = ring + (line * kStride + i / kLineMmas) % kRingLines * kLineBytes;
      const bool is_last = i % kLineMmas == kLineMmas - 1;
      Wgmma(sums, weights_[i],
            DescribeUnits(start + i % kLineMmas * 2 * kUnitBytes, is_last ? kLineUnits + 1 : 1));
    }
    WgmmaCommit();
    WgmmaWait<0>(sums);
  }

 private:
  static constexpr int kLineMmas = (kSize + 1) / 4;

  Fragment weights_[kSize * kLineMmas];
  float scales_[2];
  float biases_[2];
};

__device__ void TakeGreater(const Sums& other, Sums& most) {
#pragma unroll
  for (int i = 0; i < kLineUnits / 2; ++i) most[i] = fmaxf(most[i], other[i]);
}

// Lets each even cell stand for the next even one too, which the next lane has.
__device__ void TakeThirdCells(Sums& most) {
  const int quad = threadIdx.x % 4;
#pragma unroll
  for (int i = 0; i < kLineUnits / 2; i += 2) {
    const float sent = quad == 0 ? most[min(i + 4, kLineUnits / 2 - 1)] : most[i];
    most[i] = fmaxf(most[i], __shfl_sync(kWholeWarp, sent, quad + 1, 4));
  }
}

// Stores the greater of each two adjacent cells, for the strip's first `cells` pooled cells.
template <int kSize>
__device__ void StoreLine(const Stem& stem, const Filters<kSize>& filters, const Sums& most,
                          int first_row, int cells) {
  const Tail& tail = stem.layer.gemm.epilogue.tail;
  // As in any pool, NaN is passed over, and the result is finite below.
  const float low = fmaxf(tail.low, -kLargestHalf);
  float x[kLineUnits / 4];
#pragma unroll
  for (int i = 0; i < kLineUnits / 4; ++i) {
    const float sum = fmaxf(most[2 * i], most[2 * i + 1]);
    x[i] = fminf(fmaxf(filters.Scaled(i % 2, sum), low), tail.high);
  }
  const int own = threadIdx.x % 4;
  const int at = (first_row + own) * stem.out.inner_stride + filters.first();
  const auto store = [&]<typename Pair>(Pair* pairs, const auto& pair_of) {
#pragma unroll
    for (int i = 0; i < kLineUnits / 8; ++i) {
      if (own + 4 * i < cells) pairs[at / 2 + 2 * i * stem.out.inner_stride] = pair_of(i);
    }
  };
  if (stem.out.type.dtype == DType::kInt8) {
    return store(static_cast<uint16_t*>(stem.out.data), [&](int i) {
      const float four[] = {x[2 * i], x[2 * i + 1], 0, 0};
      return PackBytes(four);
    });
  }
  RoundIfScaled(stem.out.type, x);
  uint32_t words[kLineUnits / 8];
  PackHalves(x, words);
  store(static_cast<uint32_t*>(stem.out.data), [&](int i) { return words[i]; });
}

#endif

template <int kSize>
__global__ void __launch_bounds__(kStemThreads, kResident)
    StemKernel(const __grid_constant__ Stem stem, const __grid_constant__ Bands bands) {
#if SKIFF_HOPPER
  // The last windows of a line, whose sums go unused, reach past its end.
  __shared__ uint4 ring[kRingLines * kLineBytes / kUnitBytes + kSize];
  const GemmArgs& args = stem.layer.gemm;
  const auto [band_of_all, strip] = Divide(blockIdx.x, bands.strips);
  const Division band = Divide(band_of_all, bands.bands);
  const int image = band.quotient;
  const int first_line = band.rest * bands.lines;
  const int lines = min(bands.lines, stem.y.output.value - first_line);
  // These are the convolution's first line and cell.
  const int y = first_line * kStride - stem.y.pad;
  const int x = strip * kStripCells * kStride - stem.x.pad;
  uint32_t inside = 0;
#pragma unroll
  for (int i = 0; i < kLineUnits / 2; ++i)
    inside |= uint32_t{static_cast<unsigned>(x + CellOf(i)) < args.x.output.value} << i;
  const Filters<kSize> filters(args);
  const int cells = filters.first() < args.shape.columns
                        ? min(kStripCells, stem.x.output.value - strip * kStripCells)
                        : 0;
  const auto load = [&](StepCells& step_cells, int step) {
    step_cells.Load(args, image, y * kStride - args.y.pad + step * kStepLines,
                    x * kStride - args.x.pad);
  };
  const auto convolve = [&](int line, Sums& sums) {
    const bool has_line = static_cast<unsigned>(y + line) < args.y.output.value;
    filters.Convolve(SharedAddress(ring), line, has_line ? inside : 0, sums);
  };
  const auto publish = [] {
    PublishSharedWrites();
    __syncthreads();
  };

  AwaitInputs();
  StepCells ahead[kStepsAhead];
#pragma unroll
  for (int step = 0; step < kStepsAhead; ++step) load(ahead[step], step);
#pragma unroll
  for (int step = 0; step < kStepsAhead; ++step)
    ahead[step].Store(stem.layer.quantization, step, ring);
  publish();
  Sums even, most;
  convolve(0, even);
#pragma unroll 1
  for (int line = 0;; ++line) {
    load(ahead[0], line + kStepsAhead);
    convolve(kStride * line + 1, most);
    TakeGreater(even, most);
    convolve(kStride * line + 2, even);
    if (stem.x.size.value > kStride) {
      TakeGreater(even, most);
      TakeThirdCells(most);
    }
    const int out_line = image * stem.y.output.value + first_line + line;
    StoreLine(stem, filters, most, out_line * stem.x.output.value + strip * kStripCells, cells);
    if (line + 1 == lines) return;
    ahead[0].Store(stem.layer.quantization, line + kStepsAhead, ring);
    publish();
  }
#endif
}

}  // namespace

bool TryLaunchStem(const Queue& queue, const Stem& stem) {
  const GemmArgs& args = stem.layer.gemm;
  const EpilogueArgs& epilogue = args.epilogue;
  const int size = args.x.size.value;
  const int pool_size = stem.x.size.value;
  // Each window of the pool must hold a cell of the image.
  const auto suits = [&](const WindowAxis& convolution, const WindowAxis& pool) {
    return convolution.size.value == size && convolution.stride == kStride &&
           pool.size.value == pool_size && pool.stride == kStride && pool.dilation == 1 &&
           pool.pad >= 0 && pool.pad < pool_size &&
           (pool.output.value - 1) * kStride - pool.pad < convolution.output.value;
  };
  const int images = args.rows / (args.y.output.value * args.x.output.value);
  const Matrix& out = stem.out;
  if (!queue.hopper || (size != 3 && size != 7) || (pool_size != 2 && pool_size != 3) ||
      !suits(args.y, stem.y) || !suits(args.x, stem.x) || epilogue.op_count > 0 ||
      !(epilogue.tail.a > 0) || args.in.type.dtype != DType::kFloat32 ||
      args.shape.columns > kMostFilters || args.shape.columns % 2 != 0 || !out.aligned ||
      out.inner.value < images * stem.y.output.value * stem.x.output.value ||
      out.type.bytes() == 4 || out.type != epilogue.out.type) {
    return false;
  }
  constexpr int kStepsToStart = 2;
  Bands bands = {.strips = Divisor(Blocks(stem.x.output.value, kStripCells))};
  bands.lines =
      ChooseBandLines(kResident * queue.multiprocessors, int64_t{images} * bands.strips.value,
                      stem.y.output.value, kStepsToStart);
  bands.bands = Divisor(Blocks(stem.y.output.value, bands.lines));
  StartEither<StemKernel<7>, StemKernel<3>>(
      size == 7, queue,
      {static_cast<unsigned>(images * bands.strips.value * bands.bands.value), kStemThreads}, stem,
      bands);
  return true;
}

}  // namespace skiff::cuda
