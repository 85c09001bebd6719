// Runs an int8 depthwise convolution. A dot product takes a stack of the window's rows, and the
// rows of the result that fit under the same input rows are made together.
#include <algorithm>
#include <utility>

#include "backends/cpu/host.h"
#include "backends/cpu/int8/epilogue.h"
#include "backends/cpu/int8/operations.h"
#include "backends/cpu/ops/image.h"

namespace skiff::cpu {
namespace {

int64_t StackRows() { return Kernels().int8.word_terms; }

struct Depthwise {
  ir::Window window;
  kernels::QuantizationParams input;
  Int8Epilogue epilogue;
  int64_t stacks = 1;
  int64_t group_rows = 1;  // How many rows of the result are made together.
  const float* weights = nullptr;
  const int32_t* starts = nullptr;
};

class DepthwiseTask final : public Task {
 public:
  DepthwiseTask(const Depthwise& layer, const Call& call)
      : layer_(layer),
        in_(call.inputs[0]),
        shape_(call.outputs[0].shape),
        out_(layer.epilogue, call),
        slides_(layer.window, call.bind),
        reads_int8_(call.inputs[0].holds_int8()),
        args_{.stacks = layer.stacks,
              .in_pitch = reads_int8_ ? in_.pitch() : CeilDiv(in_.channels, 4),
              .in_width = in_.width,
              .out_width = shape_.width,
              .kernel_width = slides_.x.size,
              .stride = slides_.x.stride,
              .dilation = slides_.x.dilation,
              .pad_left = slides_.x.pad,
              .weights = layer.weights,
              .weight_rows = layer.group_rows,
              .starts = layer.starts},
        slots_(StackRows() * layer.stacks),
        line_words_(reads_int8_ ? 0 : CheckedMultiply(in_.width, args_.in_pitch)) {
    rows_at_ = AddScratch(slots_ * sizeof(float*) / sizeof(float));
    held_at_ = AddScratch(slots_ * sizeof(int64_t) / sizeof(float));
    lines_at_ = AddScratch(CheckedMultiply(slots_, line_words_) + kernels::kInt8Overread);
    stacks_at_ = AddScratch(Kernels().int8.depthwise_scratch(args_));
    // cycles = result vectors * (dot products + kInterleavingCycles) + the epilogue, by estimate.
    constexpr double kInterleavingCycles = 2;
    const double vectors =
        static_cast<double>(out_.rows()) * CeilDiv(shape_.channels, Kernels().lanes);
    Divide(vectors * (layer.stacks * slides_.x.size + kInterleavingCycles) + out_.Cycles(),
           call.threads, CeilDiv(shape_.rows(), layer.group_rows));
    if (call.outputs[0].shape.size() == 4)
      banding = Banding{.cells = layer.group_rows * shape_.width,
                        .cache_bytes = scratch_bytes +
                                       layer.group_rows * slots_ * slides_.x.size * shape_.channels,
                        .has_window = true};
  }

  Range InputRows(Range rows) const override { return slides_.y.Reach(rows, in_.height); }

  void RunPart(int64_t part, const ThreadContext& context) const override {
    // Parts are cut at whole groups only if that leaves them nearly even.
    const bool has_many = shape_.rows() >= 4 * parts * layer_.group_rows;
    RunRows(Range{0, shape_.rows()}.Part(part, parts, has_many ? layer_.group_rows : 1), context);
  }

  void RunRows(Range rows, const ThreadContext& context) const override {
    std::fill_n(HeldRows(context), slots_, -1);
    kernels::Int8DepthwiseArgs args = args_;
    for (int64_t row = rows.begin; row < rows.end; row += args.out_rows) {
      args.out_rows =
          std::min({layer_.group_rows, rows.end - row, shape_.height - row % shape_.height});
      Run(row, args, context);
    }
  }

 private:
  void Run(int64_t row, kernels::Int8DepthwiseArgs& args, const ThreadContext& context) const {
    const Slide& down = slides_.y;
    const int64_t taps = (args.out_rows - 1) * down.stride + down.size;
    const auto** rows = reinterpret_cast<const float**>(context.scratch + rows_at_);
    for (int64_t tap = 0; tap < slots_; ++tap) {
      const int64_t y = down.InputIndex(row % shape_.height, tap);
      rows[tap] = tap < taps && y >= 0 && y < in_.height
                      ? Int8Row(row / shape_.height * in_.height + y, context)
                      : nullptr;
    }
    args.rows = rows;
    args.scratch = context.ScratchAt(stacks_at_);
    const Range channels{0, shape_.channels};
    for (int64_t i = 0; i < args.out_rows; ++i)
      args.out[i] = out_.At(context, (row + i) * shape_.width, channels).target;
    Kernels().int8.depthwise(args);
    out_.ApplyPasses(context, {row * shape_.width, (row + args.out_rows) * shape_.width}, channels);
  }

  // Rows of floats are quantised into a few lines, where the next group finds those that it shares.
  const float* Int8Row(int64_t row, const ThreadContext& context) const {
    if (reads_int8_) return in_.Row(context, row);
    const int64_t slot = row / slides_.y.dilation % slots_;
    float* line = context.ScratchAt(lines_at_) + slot * line_words_;
    if (std::exchange(HeldRows(context)[slot], row) != row) {
      Kernels().int8.quantize({in_.Row(context, row), in_.pitch()}, {line, args_.in_pitch},
                              in_.width, in_.channels, layer_.input);
    }
    return line;
  }

  int64_t* HeldRows(const ThreadContext& context) const {
    return reinterpret_cast<int64_t*>(context.scratch + held_at_);
  }

  const Depthwise& layer_;
  Image in_;
  ImageShape shape_;
  Int8Output out_;
  Slides slides_;
  bool reads_int8_;
  kernels::Int8DepthwiseArgs args_;  // All that does not depend on the row.
  int64_t slots_;                    // The rows of all the stacks.
  int64_t line_words_;
  int64_t rows_at_ = 0;
  int64_t held_at_ = 0;
  int64_t lines_at_ = 0;
  int64_t stacks_at_ = 0;
};

// Fills the term's bytes with its sign, as that may be an int16.
void SetTerm(float* word, int64_t term, int8_t value) {
  const int64_t size = 4 / StackRows();
  int8_t* bytes = reinterpret_cast<int8_t*>(word) + term * size;
  std::fill_n(bytes, size, value < 0 ? -1 : 0);
  bytes[0] = value;
}

// Each row of a group has its own copy of the weights, moved down by its place in the group.
void Pack(const Source& source, Depthwise& layer) {
  const ir::Window& window = layer.window;
  const bool is_image = window.size.size() == 2;
  const int64_t height = is_image ? window.size[0] : 1;
  const int64_t width = window.size.back();
  const int64_t stride = window.stride[0];
  layer.stacks = CeilDiv(height, StackRows());
  if (is_image && window.dilation[0] == 1) {
    layer.group_rows = std::min<int64_t>((layer.stacks * StackRows() - height) / stride + 1,
                                         kernels::kMostInt8DepthwiseRows);
  }
  const Tensor weights = source.store.Evaluate(source.node.inputs[1]->Operand(0));
  const int64_t channels = weights.shape()[0];
  const int64_t lanes = Kernels().lanes;
  float* packed =
      source.store.Allocate(RoundUp(channels, lanes) * layer.group_rows * layer.stacks * width);
  auto* starts = reinterpret_cast<int32_t*>(source.store.Allocate(RoundUp(channels, lanes)));
  const int8_t* weight = weights.data<int8_t>();
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t y = 0; y < height; ++y) {
      for (int64_t x = 0; x < width; ++x, ++weight) {
        starts[channel] -= kernels::kInt8ZeroPoint * *weight;
        for (int64_t row = 0; row < layer.group_rows; ++row) {
          const int64_t line = row * stride + y;
          const int64_t stack =
              (channel / lanes * layer.group_rows + row) * layer.stacks + line / StackRows();
          float* word = packed + (stack * width + x) * lanes + channel % lanes;
          SetTerm(word, line % StackRows(), *weight);
        }
      }
    }
  }
  layer.weights = packed;
  layer.starts = starts;
}

}  // namespace

std::unique_ptr<Kernel> MakeInt8Depthwise(const Source& source,
                                          const kernels::QuantizationParams& input) {
  const ir::Window& window = source.node.As<ir::Conv>()->window;
  Depthwise layer{window, input, Int8Epilogue::OfLayer(source, input.scale)};
  Pack(source, layer);
  std::unique_ptr<Kernel> kernel =
      MakeKernel<DepthwiseTask>(layer, "depthwise " + WindowName(window) + " int8");
  kernel->packed_inputs = layer.epilogue.packed_inputs;
  return kernel;
}

}  // namespace skiff::cpu
