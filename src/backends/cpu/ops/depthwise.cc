// Runs a depthwise convolution, one or two rows of the result at a time.
#include "backends/cpu/exec/epilogue.h"
#include "backends/cpu/host.h"
#include "backends/cpu/ops/image.h"
#include "backends/cpu/ops/operations.h"

namespace skiff::cpu {
namespace {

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
        slides_(layer.window, call.bind) {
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
           shape_.rows());
    if (call.outputs[0].shape.size() == 4)
      banding = Banding{.cells = pairs_rows_ ? 2 * shape_.width : 1,
                        .cache_bytes = taps * shape_.channels * int64_t{sizeof(float)},
                        .has_window = true};
  }

  Range InputRows(Range rows) const override { return slides_.y.Reach(rows, in_.height); }

  void RunPart(int64_t part, const ThreadContext& context) const override {
    RunRows(Range{0, shape_.rows()}.Part(part, parts), context);
  }

  void RunRows(Range rows, const ThreadContext& context) const override {
    for (int64_t row = rows.begin; row < rows.end;) {
      const int64_t count =
          pairs_rows_ && row + 1 < rows.end && (row + 1) % shape_.height != 0 ? 2 : 1;
      Run(row, count, context);
      row += count;
    }
  }

 private:
  void Run(int64_t row, int64_t count, const ThreadContext& context) const {
    const Slide& down = slides_.y;
    const Slide& across = slides_.x;
    const int64_t shift = count == 2 ? down.stride : 0;
    const int64_t first_row = row / shape_.height * in_.height;
    const auto** rows = reinterpret_cast<const float**>(context.scratch);
    for (int64_t tap = 0; tap < down.size + shift; ++tap) {
      const int64_t y = down.InputIndex(row % shape_.height, tap);
      rows[tap] = y >= 0 && y < in_.height ? in_.Row(context, first_row + y) : nullptr;
    }

    kernels::DepthwiseArgs args{rows,
                                shift,
                                in_.IsRing(context) ? is_ring_cold_ : is_tensor_cold_,
                                layer_.weights,
                                down.size,
                                out_.bias(),
                                in_.width,
                                in_.pitch(),
                                shape_.width,
                                shape_.channels,
                                across.size,
                                across.stride,
                                across.dilation,
                                across.pad};
    for (int64_t i = 0; i < count; ++i)
      args.out[i] = out_.At(context, (row + i) * shape_.width).target;
    Kernels().depthwise(args);
    out_.ApplyPasses(context, {row * shape_.width, (row + count) * shape_.width},
                     {0, shape_.channels});
  }

  const Depthwise& layer_;
  Image in_;
  ImageShape shape_;
  Output out_;
  Slides slides_;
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
                                        "depthwise " + WindowName(conv.window));
}

}  // namespace skiff::cpu
