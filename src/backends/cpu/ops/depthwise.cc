// Runs a depthwise convolution, one or two rows of the result at a time.
#include "backends/cpu/exec/epilogue.h"
#include "backends/cpu/host.h"
#include "backends/cpu/ops/image.h"
#include "backends/cpu/ops/operations.h"

namespace skiff::cpu {
namespace {

// This is a multiple of the run of cells that the microkernel takes.
constexpr int64_t kPieceCells = 16;

struct Depthwise {
  ir::Window window;
  Epilogue epilogue;
  const float* weights;
};

class DepthwiseTask final : public Task {
 public:
  DepthwiseTask(const Depthwise& layer, const Call& call)
      : layer_(layer),
        in_(call.inputs[0]),
        shape_(call.outputs[0].shape),
        out_(layer.epilogue, call),
        slides_(layer.window, call.bind),
        reads_bf16_(call.inputs[0].holds_bf16()) {
    const int64_t taps = slides_.y.size * slides_.x.size;
    const Slide& y = slides_.y;
    // Neighbouring rows of the result share the loads of the input rows that they both see.
    pairs_rows_ = y.dilation == 1 && y.stride < y.size;
    const int64_t bytes = call.inputs[0].rows() * in_.words * sizeof(float);
    const int64_t cache = ThisHost().cache_bytes;
    is_tensor_cold_ = in_.pitch() == in_.words && bytes > call.threads * cache / 2;
    is_ring_cold_ = is_tensor_cold_ && bytes / in_.rows() * (y.size + 1) > cache / 4;
    AddScratch(2 * y.size * sizeof(float*) / sizeof(float));
    const double vectors =
        static_cast<double>(out_.rows()) * CeilDiv(shape_.channels, Kernels().lanes);
    // cycles = result vectors * (taps * kTapCycles + kStoreCycles + epilogue passes), by estimate.
    constexpr double kTapCycles = 0.6;
    constexpr double kStoreCycles = 2;
    Divide(vectors * (taps * kTapCycles + kStoreCycles + out_.PassCycles()), call.threads,
           INT64_MAX);
    constexpr int64_t kFewRows = 4;
    if (shape_.rows() < kFewRows * call.threads && shape_.rows() % call.threads != 0)
      row_pieces_ = std::max<int64_t>(1, shape_.width / kPieceCells);
    FollowColumns(call, shape_.channels, shape_.rows() * row_pieces_);
    if (call.outputs[0].shape.size() == 4)
      banding = Banding{.cells = pairs_rows_ ? 2 * shape_.width : 1,
                        .cache_bytes = taps * shape_.channels * int64_t{sizeof(float)},
                        .has_window = true};
  }

  Range InputRows(Range rows) const override { return slides_.y.Reach(rows, in_.height); }

  void RunPart(int64_t part, const ThreadContext& context) const override {
    const Range pieces = RowsOf(part, {0, shape_.rows() * row_pieces_});
    const Range channels = ColumnsOf(part, {0, shape_.channels});
    for (int64_t piece = pieces.begin; piece < pieces.end;) {
      const int64_t row = piece / row_pieces_;
      const int64_t first = piece % row_pieces_;
      const int64_t whole_rows = first == 0 ? (pieces.end - piece) / row_pieces_ : 0;
      const int64_t end = std::min(row_pieces_, first + pieces.end - piece);
      if (whole_rows > 0)
        Run({row, row + whole_rows}, channels, context);
      else
        Convolve(row, 1,
                 {first * kPieceCells, end == row_pieces_ ? shape_.width : end * kPieceCells},
                 channels, context);
      piece += whole_rows > 0 ? whole_rows * row_pieces_ : end - first;
    }
  }

  void RunRows(Range rows, const ThreadContext& context) const override {
    Run(rows, {0, shape_.channels}, context);
  }

 private:
  void Run(Range rows, Range channels, const ThreadContext& context) const {
    for (int64_t row = rows.begin; row < rows.end;) {
      const int64_t count =
          pairs_rows_ && row + 1 < rows.end && (row + 1) % shape_.height != 0 ? 2 : 1;
      Convolve(row, count, {0, shape_.width}, channels, context);
      row += count;
    }
  }

  // Computes these cells of a row, or all of two rows.
  void Convolve(int64_t row, int64_t count, Range cells, Range channels,
                const ThreadContext& context) const {
    const Slide& down = slides_.y;
    const Slide& across = slides_.x;
    const int64_t shift = count == 2 ? down.stride : 0;
    const int64_t first_row = row / shape_.height * in_.height;
    const int64_t first_word = reads_bf16_ ? channels.begin / 2 : channels.begin;
    const auto** rows = reinterpret_cast<const float**>(context.scratch);
    for (int64_t tap = 0; tap < down.size + shift; ++tap) {
      const int64_t y = down.InputIndex(row % shape_.height, tap);
      rows[tap] = y >= 0 && y < in_.height ? in_.Row(context, first_row + y) + first_word : nullptr;
    }

    kernels::DepthwiseArgs args{
        .rows = rows,
        .row_shift = shift,
        .is_input_cold = channels.size() == shape_.channels &&
                         (in_.IsRing(context) ? is_ring_cold_ : is_tensor_cold_),
        .reads_bf16 = reads_bf16_,
        .weights = layer_.weights + channels.begin * down.size * across.size,
        .kernel_height = down.size,
        .bias = out_.bias() + channels.begin,
        .in_width = in_.width,
        .in_pitch = in_.pitch(),
        .out_width = cells.size(),
        .channels = channels.size(),
        .kernel_width = across.size,
        .stride = across.stride,
        .dilation = across.dilation,
        .pad_left = across.pad - cells.begin * across.stride};
    const int64_t first = row * shape_.width + cells.begin;
    for (int64_t i = 0; i < count; ++i)
      args.out[i] = out_.At(context, first + i * shape_.width, channels.begin).target;
    Kernels().depthwise(args);
    out_.ApplyPasses(context, {first, first + count * cells.size()}, channels);
  }

  const Depthwise& layer_;
  Image in_;
  ImageShape shape_;
  Output out_;
  Slides slides_;
  bool reads_bf16_;
  int64_t row_pieces_ = 1;  // Threads share the rows in pieces, if there are few rows for each.
  bool pairs_rows_ = false;
  // Whether the input is likely to be outside the L2 cache, and so worth prefetching, when it is a
  // whole tensor and when it is a ring. The estimate is that a thread's share of a tensor may take
  // half of that cache, and a ring a quarter.
  bool is_tensor_cold_ = false;
  bool is_ring_cold_ = false;
};

}  // namespace

std::unique_ptr<Kernel> MakeDepthwise(const Source& source) {
  const ir::Conv& conv = *source.node.As<ir::Conv>();
  const int64_t channels = conv.groups;
  const int64_t taps = Volume(conv.window.size);
  const int64_t lanes = Kernels().lanes;
  Epilogue epilogue = Epilogue::StartingInRegisters(source, channels);
  const Tensor weights = source.Constant(1);
  float* packed = source.store.Allocate(RoundUp(channels, lanes) * taps);
  for (int64_t first = 0; first < channels; first += lanes) {
    Kernels().transpose({weights.data<float>() + first * taps, taps, packed + first * taps, lanes,
                         std::min(lanes, channels - first), taps});
  }
  return MakeLayerKernel<DepthwiseTask>(Depthwise{conv.window, std::move(epilogue), packed},
                                        "depthwise " + WindowName(conv.window),
                                        {.inputs = {0}, .result = true});
}

}  // namespace skiff::cpu
