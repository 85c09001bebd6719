// Large 3x3 convolutions of halves or int8 with few filters. As an implicit GEMM such a layer reads
// its input nine times, for little arithmetic. Here a block brings a patch of the image into shared
// memory once, a slice of its channels at a time, and each fragment that a warp loads from it
// serves three lines of the result. All the weights stay in shared memory.
#include "backends/cuda/kernels/gemm_tile.cuh"

namespace skiff::cuda {
namespace {

constexpr int kWindow = 3;
constexpr int kWarpLines = 4;
// The size of a patch, in output cells and in input cells.
constexpr int kWidth = 16;
constexpr int kHeight = kThreads / kWarp * kWarpLines;
constexpr int kInputWidth = kWidth + kWindow - 1;
constexpr int kInputCells = kInputWidth * (kHeight + kWindow - 1);
constexpr int kSliceUnits = 4;
constexpr int kCellBytes = kSliceUnits * kUnitBytes;
constexpr int kStageBytes = kInputCells * kCellBytes;
constexpr int kStages = 3;

struct PatchSchedule {
  Divisor across;
  Divisor down;
  int patches = 0;
  Divisor slices;
  bool backwards = false;
};

// A block's steps go through the slices of each of its patches.
struct PatchStep {
  __device__ PatchStep(const PatchSchedule& schedule, int step) {
    const Division turn = Divide(step, schedule.slices);
    const int patch = turn.quotient * gridDim.x + blockIdx.x;
    const auto [strip, across] =
        Divide(schedule.backwards ? schedule.patches - 1 - patch : patch, schedule.across);
    const Division down = Divide(strip, schedule.down);
    exists = patch < schedule.patches;
    slice = turn.rest;
    image = down.quotient;
    y = down.rest * kHeight;
    x = across * kWidth;
  }

  bool exists;
  int slice;
  int image;
  int y;
  int x;
};

// The swizzle spreads one unit of any eight adjacent cells over all the banks.
__device__ int UnitAt(int line, int x, int unit) {
  return (line * kInputWidth + x) * kCellBytes + (unit ^ x / 2 % kSliceUnits) * kUnitBytes;
}

template <typename T>
__device__ void LoadSlice(const GemmArgs& args, const PatchStep& at, uint32_t stage) {
  const Image& in = args.in;
  const int unit = threadIdx.x % kSliceUnits;
  const int channel = (at.slice * kSliceUnits + unit) * (kUnitBytes / sizeof(T));
  if (sizeof(T) == 1 && channel >= args.channels.value) return;
  const int start = at.image * in.image_stride + channel;
#pragma unroll
  for (int first = 0; first < kInputCells; first += kThreads / kSliceUnits) {
    const unsigned cell = first + threadIdx.x / kSliceUnits;
    if (cell >= kInputCells) break;
    const int y = at.y - args.y.pad + cell / kInputWidth;
    const int x = at.x - args.x.pad + cell % kInputWidth;
    const bool inside = static_cast<unsigned>(y) < in.height && static_cast<unsigned>(x) < in.width;
    const int offset = inside ? start + y * in.y_stride + x * in.x_stride : 0;
    CopyAsync(stage + UnitAt(cell / kInputWidth, cell % kInputWidth, unit),
              static_cast<const T*>(in.data) + offset, inside);
  }
}

template <typename T>
using Sums = SumOf<T>[kWarpLines][kSubtileColumns / 2];

// The last slice of int8 may be only half full.
template <typename T>
__device__ void MultiplySlice(const GemmArgs& args, int slice, uint32_t weights, uint32_t stage,
                              Sums<T>& sums) {
  const int lane = threadIdx.x % kWarp;
  const int first_line = threadIdx.x / kWarp * kWarpLines;
  const int tap_units = args.channels.value * sizeof(T) / kUnitBytes;
#pragma unroll
  for (int i = 0; i < kWindow * kSliceUnits / 2; ++i) {
    const int tap_x = i / 2;
    const int unit = i % 2 * 2;
    if (sizeof(T) == 1 && slice * kSliceUnits + unit >= tap_units) continue;
    Fragment a[kWarpLines + kWindow - 1];
#pragma unroll
    for (int line = 0; line < kWarpLines + kWindow - 1; ++line)
      LoadFragment(stage + UnitAt(first_line + line, lane % 16 + tap_x, unit + lane / 16), a[line]);
#pragma unroll
    for (int tap_y = 0; tap_y < kWindow; ++tap_y) {
      const unsigned k = (tap_y * kWindow + tap_x) * tap_units + slice * kSliceUnits + unit;
      const uint32_t at = weights + k / kUnits * kSubtileColumns * kChunkBytes +
                          Swizzle(lane / 16 * 8 + lane % 8, k % kUnits + lane / 8 % 2);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        Fragment b;
        LoadFragment(at + half * 16 * kChunkBytes, b);
#pragma unroll
        for (int line = 0; line < kWarpLines; ++line) {
          Mma<T>(sums[line] + half * 8, a[line + tap_y], b[0], b[1]);
          Mma<T>(sums[line] + half * 8 + 4, a[line + tap_y], b[2], b[3]);
        }
      }
    }
  }
}

template <typename T>
__device__ void Finish(const GemmArgs& args, const PatchStep& at, const Sums<T>& sums) {
  const int column = threadIdx.x % 4 * kVectorSize;
  int rows[2 * kWarpLines];
  Floats values[2 * kWarpLines];
#pragma unroll
  for (int r = 0; r < 2 * kWarpLines; ++r) {
    const int y = at.y + threadIdx.x / kWarp * kWarpLines + r / 2;
    const int x = at.x + threadIdx.x % kWarp / 4 + r % 2 * 8;
    const bool inside = y < args.y.output.value && x < args.x.output.value;
    rows[r] = inside ? (at.image * args.y.output.value + y) * args.x.output.value + x : -1;
    if (r % 2 == 0) TakeSubtile(sums[r / 2], values + r);
  }
  EpilogueRunner<2 * kWarpLines, T> epilogue(args.epilogue, column, args.shape.columns - column);
  epilogue.FetchResidual(rows);
  epilogue.FetchAndRun(rows, values);
}

template <typename T>
__global__ void __launch_bounds__(kThreads, 1)
    PatchGemmKernel(const __grid_constant__ GemmArgs args,
                    const __grid_constant__ PatchSchedule schedule) {
  extern __shared__ __align__(1024) char shared[];
  const uint32_t weights = SharedAddress(shared);
  const int weight_bytes = args.shape.group_bytes();
  for (int at = threadIdx.x * kUnitBytes; at < weight_bytes; at += kThreads * kUnitBytes)
    CopyAsync(weights + at, static_cast<const char*>(args.weights) + at);
  const auto stage_of = [&](int step) {
    return weights + weight_bytes + step % kStages * kStageBytes;
  };
  AwaitInputs();

  Sums<T> sums = {};
#pragma unroll 1
  for (int step = 1 - kStages;; ++step) {
    AwaitCopies<kStages - 2>();
    __syncthreads();
    const PatchStep ahead(schedule, step + kStages - 1);
    if (ahead.exists) LoadSlice<T>(args, ahead, stage_of(step + kStages - 1));
    CommitCopies();
    if (step < 0) continue;
    const PatchStep at(schedule, step);
    if (!at.exists) return;
    MultiplySlice<T>(args, at.slice, weights, stage_of(step), sums);
    if (at.slice + 1 < schedule.slices.value) continue;
    Finish<T>(args, at, sums);
#pragma unroll
    for (int i = 0; i < sizeof(sums) / sizeof(float); ++i)
      sums[i / (kSubtileColumns / 2)][i % (kSubtileColumns / 2)] = 0;
  }
}

}  // namespace

bool TryLaunchPatchGemm(const Queue& queue, const GemmArgs& args) {
  constexpr int kLeastRows = 128;  // It counts for each multiprocessor.
  constexpr int kChannelMultiple = 32;
  const auto suits = [](const WindowAxis& axis) {
    return axis.size.value == kWindow && axis.stride == 1 && axis.dilation == 1;
  };
  const PackedShape& shape = args.shape;
  const size_t shared_bytes = shape.group_bytes() + kStages * kStageBytes;
  if (shape.dtype == DType::kFloat32 || args.gathers() || shape.groups != 1 ||
      shape.columns > kSubtileColumns || !suits(args.y) || !suits(args.x) ||
      args.channels.value % kChannelMultiple != 0 || shared_bytes > queue.shared_bytes ||
      args.rows < kLeastRows * queue.multiprocessors) {
    return false;
  }
  PatchSchedule schedule = {
      .across = Divisor(Blocks(args.x.output.value, kWidth)),
      .down = Divisor(Blocks(args.y.output.value, kHeight)),
      .slices = Divisor(Blocks(args.channels.value * shape.element_bytes(), kCellBytes)),
      .backwards = queue.backwards};
  const int images = args.rows / (args.y.output.value * args.x.output.value);
  schedule.patches = images * schedule.down.value * schedule.across.value;
  // Low or narrow images would leave most of each patch empty.
  if (int64_t{schedule.patches} * kWidth * kHeight > int64_t{2} * args.rows) return false;
  StartEither<PatchGemmKernel<int8_t>, PatchGemmKernel<__half>>(
      shape.dtype == DType::kInt8, queue,
      {static_cast<unsigned>(std::min(schedule.patches, queue.multiprocessors)), kThreads,
       static_cast<int>(shared_bytes)},
      args, schedule);
  return true;
}

}  // namespace skiff::cuda
