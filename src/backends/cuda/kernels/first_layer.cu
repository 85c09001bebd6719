// A network's first convolution, on halves. Three channels are too few for vector copies, so a
// block converts a patch of the image into shared memory once. There, two cells of four channels
// are one 16-byte unit, and the tensor cores read each window where it lies, with no im2col.
#include "backends/cuda/kernels/gemm_tile.cuh"

namespace skiff::cuda {
namespace {

// The size of a patch, in output cells. A warp computes two of its lines.
constexpr int kPatchWidth = 16;
constexpr int kPatchHeight = 8;
constexpr int kPatchThreads = kPatchHeight / 2 * kWarp;
constexpr int kCellBytes = kFirstChannels * sizeof(__half);

struct Patches {
  Divisor across;
  Divisor down;
  int count = 0;
  Divisor width;  // A patch is this many input cells wide.
  int cells = 0;
  Divisor line_units;  // One line of a window has this many units.
};

template <typename Source>
__device__ void LoadPatch(const FirstLayer& layer, const Patches& patches, int image, int top,
                          int left, char* patch) {
  const GemmArgs& args = layer.gemm;
  constexpr int kBatch = 6;  // A thread loads this many cells at once.
  const Image& in = args.in;
  const Source* data = static_cast<const Source*>(in.data) + image * in.image_stride;
#pragma unroll 1
  for (int first = threadIdx.x; first < patches.cells; first += kBatch * kPatchThreads) {
    Source x[kBatch * kFirstChannels] = {};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int cell = first + i * kPatchThreads;
      const auto [down, across] = Divide(cell, patches.width);
      const unsigned in_y = top + down;
      const unsigned in_x = left + across;
      const int channels =
          cell < patches.cells && in_y < in.height && in_x < in.width ? args.channels.value : 0;
      const int at = static_cast<int>(in_y) * in.y_stride + static_cast<int>(in_x) * in.x_stride;
#pragma unroll
      for (int c = 0; c < kFirstChannels; ++c) {
        if (c < channels) x[i * kFirstChannels + c] = data[at + c * in.channel_stride];
      }
    }
    float values[kBatch * kFirstChannels];
#pragma unroll
    for (int i = 0; i < kBatch * kFirstChannels; ++i) values[i] = x[i];
    Quantize(layer.quantization, values);
    uint32_t words[kBatch * kFirstChannels / 2];
    PackHalves(values, words);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int cell = first + i * kPatchThreads;
      if (cell < patches.cells)
        reinterpret_cast<uint2*>(patch)[cell] = {words[2 * i], words[2 * i + 1]};
    }
  }
}

// Returns a bit for each unit of a window, which is set if the lane's cell of that unit is really
// in the window. The others have weights of zero, but those would not stop an infinity or a NaN.
__device__ uint32_t UnitsInWindow(const GemmArgs& args, const Patches& patches) {
  const int unit = threadIdx.x % kWarp;
  const auto [line, pair] = Divide(unit, patches.line_units);
  const bool has_line = line < args.y.size.value;
  const uint32_t firsts = __ballot_sync(kWholeWarp, has_line);
  const uint32_t seconds = __ballot_sync(kWholeWarp, has_line && 2 * pair + 1 < args.x.size.value);
  return threadIdx.x % 4 < 2 ? firsts : seconds;
}

__global__ void __launch_bounds__(kPatchThreads, 5)
    FirstLayerKernel(const __grid_constant__ Patches patches,
                     const __grid_constant__ FirstLayer layer) {
  const GemmArgs& args = layer.gemm;
  extern __shared__ __align__(1024) char shared[];
  const int plane_bytes = PlaneStride(args.shape);
  const int weight_bytes = args.shape.group_bytes();
  for (int at = threadIdx.x * kUnitBytes; at < weight_bytes; at += kPatchThreads * kUnitBytes)
    CopyAsync(SharedAddress(shared + at), static_cast<const char*>(args.weights) + at);
  CommitCopies();
  char* patch = shared + weight_bytes;
  const int lane = threadIdx.x % kWarp;
  const int own_line = threadIdx.x / kWarp * 2;
  const int line_bytes = args.y.stride * patches.width.value * kCellBytes;
  const uint32_t window =
      SharedAddress(patch) + own_line * line_bytes + lane % 16 * args.x.stride * kCellBytes;
  const int units = args.shape.depth / kVectorSize;
  const uint32_t in_window = UnitsInWindow(args, patches);

  AwaitInputs();
#pragma unroll 1
  for (int index = blockIdx.x; index < patches.count; index += gridDim.x) {
    const auto [strip, across] = Divide(index, patches.across);
    const auto [image, down] = Divide(strip, patches.down);
    const int top = down * kPatchHeight * args.y.stride - args.y.pad;
    const int left = across * kPatchWidth * args.x.stride - args.x.pad;
    __syncthreads();
    args.in.type.dtype == DType::kFloat16
        ? LoadPatch<__half>(layer, patches, image, top, left, patch)
        : LoadPatch<float>(layer, patches, image, top, left, patch);
    AwaitCopies<0>();
    __syncthreads();

    int rows[4];
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      const int y = down * kPatchHeight + own_line + r / 2;
      const int x = across * kPatchWidth + lane / 4 + r % 2 * 8;
      const bool inside = y < args.y.output.value && x < args.x.output.value;
      rows[r] = inside ? (image * args.y.output.value + y) * args.x.output.value + x : -1;
    }
#pragma unroll 1
    for (int subtile = 0; subtile < args.shape.columns; subtile += kSubtileColumns) {
      const int column = subtile + lane % 4 * kVectorSize;
      EpilogueRunner<4> epilogue(args.epilogue, column, args.shape.columns - column);
      epilogue.FetchConstants();
      float sums[2][kSubtileColumns / 2] = {};
#pragma unroll 2
      for (int unit = 0; unit < units; unit += 2) {
        const auto [tap_y, pair] = Divide(min(unit + lane / 16, units - 1), patches.line_units);
        const uint32_t tap = window + tap_y * patches.width.value * kCellBytes + pair * kUnitBytes;
        Fragment a[2];
        LoadFragment(tap, a[0]);
        LoadFragment(tap + line_bytes, a[1]);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          if ((in_window >> (unit + i / 2) & 1) == 0) a[0][i] = a[1][i] = 0;
        }
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          Fragment b;
          LoadFragment(SharedAddress(shared) + unit / kUnits * plane_bytes +
                           Swizzle(subtile + half * 16 + lane / 16 * 8 + lane % 8,
                                   unit % kUnits + lane / 8 % 2),
                       b);
#pragma unroll
          for (int line = 0; line < 2; ++line) {
            Mma<__half>(sums[line] + half * 8, a[line], b[0], b[1]);
            Mma<__half>(sums[line] + half * 8 + 4, a[line], b[2], b[3]);
          }
        }
      }
      Floats x[4];
      TakeSubtile(sums[0], x);
      TakeSubtile(sums[1], x + 2);
      epilogue.Run(rows, x);
    }
  }
}

}  // namespace

void Launch(const Queue& queue, const FirstLayer& layer) {
  const GemmArgs& args = layer.gemm;
  const int window_width = Blocks(args.x.size.value, 2) * 2;
  const int images = args.rows / (args.y.output.value * args.x.output.value);
  Patches patches = {Divisor(Blocks(args.x.output.value, kPatchWidth)),
                     Divisor(Blocks(args.y.output.value, kPatchHeight))};
  patches.count = images * patches.down.value * patches.across.value;
  patches.width = Divisor((kPatchWidth - 1) * args.x.stride + window_width);
  patches.cells = patches.width.value * ((kPatchHeight - 1) * args.y.stride + args.y.size.value);
  patches.line_units = Divisor(window_width / 2);
  Start<FirstLayerKernel>(
      queue,
      {static_cast<unsigned>(std::min(patches.count, 5 * queue.multiprocessors)), kPatchThreads,
       static_cast<int>(args.shape.group_bytes()) + patches.cells * kCellBytes},
      patches, layer);
}

}  // namespace skiff::cuda
