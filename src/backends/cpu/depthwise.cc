#include "backends/cpu/epilogue.h"
#include "backends/cpu/host.h"
#include "backends/cpu/image.h"
#include "backends/cpu/operations.h"

namespace skiff::cpu {
namespace {

struct Depthwise {
  ir::Window window;
  Epilogue epilogue;
  const float* weights;
};

class DepthwiseTask final : public ImageTask {
 public:
  DepthwiseTask(const Depthwise& layer, const Call& call)
      : layer_(layer),
        in_(call.inputs[0]),
        shape_(call.outputs[0].shape),
        out_(layer.epilogue, call),
        slides_(layer.window, call.bind) {
    const int64_t taps = slides_.y.size * slides_.x.size;
    AddScratch(slides_.y.size * sizeof(float*) / sizeof(float));
    const double vectors =
        static_cast<double>(out_.rows()) * CeilDiv(shape_.channels, Kernels().lanes);
    DivideRows(vectors * (taps * 0.6 + 2 + out_.TailCycles()), call.threads, shape_.rows());
    if (call.outputs[0].shape.size() == 4)
      banding = Banding{.cells = 1,
                        .cache_bytes = taps * shape_.channels * int64_t{sizeof(float)},
                        .has_window = true};
  }

  Range InputRows(Range rows) const override { return slides_.y.Reach(rows, in_.height); }

 private:
  void RunRow(int64_t row, const Lane& lane) const override {
    const auto** rows = reinterpret_cast<const float**>(lane.scratch);
    const Range cells{row * shape_.width, (row + 1) * shape_.width};
    kernels::DepthwiseArgs args{rows,
                                0,
                                layer_.weights,
                                slides_.y.size * slides_.x.size,
                                out_.bias(),
                                in_.width,
                                in_.pitch(),
                                shape_.width,
                                shape_.channels,
                                slides_.x.size,
                                slides_.x.stride,
                                slides_.x.dilation,
                                slides_.x.pad,
                                out_.At(lane, cells.begin).target};
    for (int64_t tap = 0; tap < slides_.y.size; ++tap) {
      const int64_t y = slides_.y.InputIndex(row % shape_.height, tap);
      if (y < 0)
        args.weights += slides_.x.size * Kernels().lanes;
      else if (y < in_.height)
        rows[args.row_count++] = in_.Row(lane, row / shape_.height * in_.height + y);
    }
    Kernels().depthwise(args);
    out_.ApplyTail(lane, cells, {0, shape_.channels});
  }

  const Depthwise& layer_;
  Image in_;
  ImageShape shape_;
  Output out_;
  Slides slides_;
};

}  // namespace

std::unique_ptr<Kernel> MakeDepthwise(Source& source) {
  const ir::Conv& conv = *source.node.As<ir::Conv>();
  const int64_t channels = conv.groups;
  const int64_t taps = Product(conv.window.size);
  const int64_t lanes = Kernels().lanes;
  Epilogue epilogue = Epilogue::WithHead(source, channels);
  const Tensor weights = source.Pack(1);
  float* packed = source.store.Allocate(RoundUp(channels, lanes) * taps);
  for (int64_t first = 0; first < channels; first += lanes) {
    Kernels().transpose({weights.data<float>() + first * taps, taps, packed + first * taps, lanes,
                         std::min(lanes, channels - first), taps});
  }
  return MakeKernel<DepthwiseTask>(Depthwise{conv.window, std::move(epilogue), packed},
                                   "depthwise " + WindowName(conv.window));
}

}  // namespace skiff::cpu
