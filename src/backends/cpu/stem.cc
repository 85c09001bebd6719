// A convolution over a few channels, such as a model's first. Gathering its windows would cost more
// than multiplying them, so the kernel reads them from padded copies of the input's rows. Those may
// come straight from the planes of the caller's image.
#include <algorithm>
#include <vector>

#include "backends/cpu/epilogue.h"
#include "backends/cpu/host.h"
#include "backends/cpu/image.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/packed_matrix.h"

namespace skiff::cpu {
namespace {

struct Stem {
  ir::Window window;
  Epilogue epilogue;
  PackedMatrix matrix;
};

class StemTask final : public ImageTask {
 public:
  StemTask(const Stem& layer, const Call& call)
      : matrix_(layer.matrix),
        in_(call.inputs[0]),
        in_shape_(in_.shape),
        shape_(call.outputs[0].shape),
        out_(layer.epilogue, call),
        slides_(layer.window, call.bind),
        padded_width_(slides_.x.InputIndex(shape_.width - 1, slides_.x.size - 1) + slides_.x.pad +
                      1) {
    for (int64_t channel = 0; channel < in_shape_.channels; ++channel) {
      for (int64_t y = 0; y < slides_.y.size; ++y) {
        for (int64_t x = 0; x < slides_.x.size; ++x)
          offsets_.push_back(LineAt(channel, y) + x * slides_.x.dilation);
      }
    }
    AddScratch(LineAt(in_shape_.channels, 0));
    const double vectors =
        static_cast<double>(out_.rows()) * CeilDiv(shape_.channels, Kernels().lanes);
    DivideRows(matrix_.Cycles(out_.rows()) + vectors * out_.TailCycles(), call.threads,
               shape_.rows());
    banding = Banding{.cells = 1, .cache_bytes = scratch_bytes, .has_window = true};
  }

  Range InputRows(Range rows) const override { return slides_.y.Reach(rows, in_shape_.height); }

 private:
  int64_t LineAt(int64_t channel, int64_t tap) const {
    return (channel * slides_.y.size + tap) * padded_width_;
  }

  void CopyLines(int64_t row, const Lane& lane) const {
    const int64_t pad = slides_.x.pad;
    const Range inside{std::clamp<int64_t>(pad, 0, padded_width_),
                       std::clamp<int64_t>(pad + in_shape_.width, 0, padded_width_)};
    const int64_t step = in_.strides[2];
    for (int64_t tap = 0; tap < slides_.y.size; ++tap) {
      const int64_t y = slides_.y.InputIndex(row % shape_.height, tap);
      const Range copied = y >= 0 && y < in_shape_.height ? inside : Range{};
      for (int64_t channel = 0; channel < in_shape_.channels; ++channel) {
        float* line = lane.ScratchAt(0) + LineAt(channel, tap);
        std::fill(line, line + copied.begin, 0);
        std::fill(line + copied.end, line + padded_width_, 0);
        if (copied.size() == 0) continue;
        const float* from = in_.ImageRow(lane, row / shape_.height * in_shape_.height + y) +
                            channel * in_.strides[3] + (copied.begin - pad) * step;
        if (step == 1)
          std::copy_n(from, copied.size(), line + copied.begin);
        else
          Kernels().copy({from, step, line + copied.begin, 1, copied.size(), 1});
      }
    }
  }

  // The caller's image comes from main memory, in rows too short for the CPU to see a stream.
  void FetchRowsAfter(int64_t row, const Lane& lane) const {
    const int64_t y = row % shape_.height;
    if (in_.strides[2] != 1) return;
    for (int64_t next = InputRows({0, y + 1}).end; next < InputRows({0, y + 2}).end; ++next) {
      for (int64_t channel = 0; channel < in_shape_.channels; ++channel) {
        const float* line = in_.ImageRow(lane, row / shape_.height * in_shape_.height + next) +
                            channel * in_.strides[3];
        for (int64_t x = 0; x < in_shape_.width; x += kernels::kMaxLanes)
          __builtin_prefetch(line + x, 0, 2);
      }
    }
  }

  void RunRow(int64_t row, const Lane& lane) const override {
    CopyLines(row, lane);
    FetchRowsAfter(row, lane);
    const Range cells{row * shape_.width, (row + 1) * shape_.width};
    for (int64_t panel = 0; panel < matrix_.panels(); ++panel) {
      const int64_t column = matrix_.Panel(panel).begin;
      matrix_.Multiply({lane.ScratchAt(0), slides_.x.stride}, 0, panel,
                       {.a_offsets = offsets_.data(),
                        .rows = shape_.width,
                        .bias = out_.bias() + column,
                        .out = out_.At(lane, cells.begin, column).target});
    }
    out_.ApplyTail(lane, cells, {0, shape_.channels});
  }

  const PackedMatrix& matrix_;
  Operand in_;
  ImageShape in_shape_;
  ImageShape shape_;
  Output out_;
  Slides slides_;
  int64_t padded_width_;
  Ints offsets_;  // Of each weight's input, for the first cell of a row.
};

}  // namespace

bool IsStem(const ir::Node& conv) {
  const Ints weights = ir::ToInts(conv.inputs[1]->shape);
  if (weights.size() != 4 || conv.As<ir::Conv>()->groups != 1) return false;
  const int64_t taps = weights[2] * weights[3];
  return weights[1] <= 4 && taps > 1 && PackedMatrix(weights[1] * taps, weights[0]).blocks() == 1;
}

std::unique_ptr<Kernel> MakeStem(Source& source) {
  const Tensor weights = source.Pack(1);
  const int64_t filters = weights.shape()[0];
  const int64_t depth = weights.size() / filters;
  Stem layer{
      source.node.As<ir::Conv>()->window, Epilogue::WithHead(source, filters), {depth, filters}};
  layer.matrix.Pack({weights.data<float>(), 1, depth}, source.store.Allocate(layer.matrix.size()));
  const std::string name = "stem " + WindowName(layer.window);
  return MakeKernel<StemTask>(std::move(layer), name);
}

}  // namespace skiff::cpu
