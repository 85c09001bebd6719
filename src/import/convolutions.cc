#include <utility>

#include "import/image.h"

namespace skiff::import {
namespace {

Ints KernelSize(const Expr& filter) { return ir::ToInts(filter.Extents(2, filter.rank())); }

Expr WithBias(Op& op, const Expr& y) {
  const Expr bias = op.Optional("Bias");
  return bias.defined() ? y + bias.Flat() : y;
}

Expr Conv(Op& op) {
  const Expr x = ImageInput(op, "Input");
  const Expr filter = op.Input("Filter").Cast(x.dtype());
  const Shape input = SpatialExtents(x);
  const ir::Window window = Slide(ReadWindow(op, input, KernelSize(filter)), input);
  return ImageResult(op, WithBias(op, x.Apply(ir::Conv{window, op.Int("groups", 1)}, {filter})));
}

Expr ConvTranspose(Op& op) {
  const Expr x = ImageInput(op, "Input");
  const Expr filter = op.Input("Filter").Cast(x.dtype());
  const Shape input = SpatialExtents(x);
  PaddedWindow window = ReadWindow(op, input, KernelSize(filter));
  window.output = op.Dims("output_size");
  if (window.output.empty()) {
    const Ints extra = op.IntList("output_padding");
    for (size_t i = 0; i < input.size(); ++i) {
      window.output.push_back((input[i] - 1) * window.stride[i] - window.pad_before[i] -
                              window.pad_after[i] + window.Span(i) +
                              (i < extra.size() ? extra[i] : 0));
    }
  }
  Check(window.output.size() == input.size(), "output_size must have {} values", input.size());
  const Expr y =
      op.Wrap(op.builder().ConvTranspose(x.value(), filter.value(), window, op.Int("groups", 1)));
  return ImageResult(op, WithBias(op, y));
}

Expr GlobalPool(const Expr& x, bool max) {
  const Axes axes = x.AllAxes();
  return x.Reduce(max ? Reduction::kMax : Reduction::kMean, {axes.begin() + 1, axes.end() - 1});
}

ir::Window PoolWindow(Op& op, const Shape& input) {
  PaddedWindow window = ReadWindow(op, input, PerAxis(op, "ksize|kernel_size", input.size()));
  const bool rounds_up = op.Flag("ceil_mode");
  for (size_t i = 0; i < input.size(); ++i) {
    const int64_t stride = window.stride[i];
    const Dim room = input[i] + window.pad_before[i] + window.pad_after[i] - window.size[i] +
                     (rounds_up ? stride - 1 : 0);
    // Paddle divides towards zero, so an input a little smaller than the window still gives one
    // cell. The formula is kept simple where no input of one cell or more could tell.
    const bool may_be_negative = stride > 1 && !(room - input[i] + 1).IsNonNegative() &&
                                 op.String("padding_algorithm") != "SAME";
    window.output.push_back(
        (may_be_negative ? ir::TruncDiv(room, stride) : ir::FloorDiv(room, stride)) + 1);
  }
  return window;
}

Expr Pool(Op& op) {
  const Expr x = ImageInput(op, "X");
  const bool max = op.Choice("pooling_type", {"max", "avg"}) == 0;
  if (op.Flag("global_pooling")) return ImageResult(op, GlobalPool(x, max));
  if (op.Flag("adaptive")) {
    const Shape output = op.Dims("ksize|kernel_size");
    if (output == Shape(x.rank() - 2, 1)) return ImageResult(op, GlobalPool(x, max));
    return ImageResult(op, x.Apply(ir::AdaptivePool{max, output}));
  }
  using enum ir::Pool::Kind;
  const ir::Pool::Kind kind = max                          ? kMax
                              : op.Flag("exclusive", true) ? kAverage
                                                           : kAverageWithPadding;
  return ImageResult(op, x.Apply(ir::Pool{kind, PoolWindow(op, SpatialExtents(x))}));
}

constexpr Rule kRules[] = {
    {"conv2d depthwise_conv2d conv3d", "conv2d depthwise_conv2d conv3d", "Input Filter > Output",
     Conv},
    {"conv2d_transpose depthwise_conv2d_transpose conv3d_transpose",
     "conv2d_transpose depthwise_conv2d_transpose conv3d_transpose",
     "Input Filter output_size > Output", ConvTranspose},
    {"pool2d pool3d", "pool2d pool3d", "X kernel_size", Pool},
};

}  // namespace

Family Convolutions() { return {"Convolution and pooling", kRules}; }

}  // namespace skiff::import
