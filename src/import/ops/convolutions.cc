// Imports convolutions, transposed convolutions and pooling.
#include <cmath>

#include "import/ops/image.h"

namespace skiff::import {
namespace {

Ints KernelSize(const Expr& filter) { return ir::ToInts(filter.Extents(2, filter.rank())); }

Expr WithBias(Op& op, const Expr& y) {
  const Expr bias = op.Optional("Bias");
  return bias.defined() ? y + bias.Flat() : y;
}

// Paddle's tools for oneDNN save convolutions that have taken in a sum and an activation.
Expr WithOneDnnFusions(Op& op, Expr y) {
  if (op.Flag("fuse_residual_connection")) y = y + op.Input("ResidualData");
  enum { kNone, kRelu, kRelu6, kLeakyRelu, kSigmoid, kSwish, kHardSwish };
  const int kind = op.Choice("fuse_activation",
                             {"", "relu", "relu6", "leaky_relu", "sigmoid", "swish", "hard_swish"});
  if (kind == kRelu) return Relu(y);
  if (kind == kRelu6) return y.Apply(Fn::kClamp, 0, op.Float("fuse_alpha"));
  if (kind == kLeakyRelu) return y.Apply(Fn::kLeakyRelu, op.Float("fuse_alpha"));
  if (kind == kSigmoid) return Sigmoid(y);
  if (kind == kSwish) return y.Apply(Fn::kSwish, op.Float("fuse_alpha"));
  return kind == kHardSwish ? y.Apply(Fn::kHardSwish, 1.0 / 6, 0.5) : y;
}

Expr Conv(Op& op) {
  const Expr x = ImageInput(op, "Input");
  const Expr filter = op.StaticInput("Filter", 2).Cast(x.dtype());
  const Shape input = SpatialExtents(x);
  const ir::Window window = Slide(ReadWindow(op, input, KernelSize(filter)), input);
  const Expr y = WithBias(op, x.Apply(ir::Conv{window, op.Int("groups", 1)}, {filter}));
  return WithOneDnnFusions(op, ImageResult(op, y));
}

Expr ConvTranspose(Op& op) {
  const Expr x = ImageInput(op, "Input");
  const Expr filter = op.StaticInput("Filter").Cast(x.dtype());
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

Expr PoolInput(Op& op) {
  return ImageResult(op,
                     Pool(op, ImageInput(op, "X"), op.Choice("pooling_type", {"max", "avg"}) == 0));
}

// Computes the p-norm of each window.
Expr PowerPool(Op& op) {
  const Expr x = ImageInput(op, "X");
  const double p = op.Float("norm_type");
  if (std::isinf(p)) return ImageResult(op, Pool(op, x, true));
  const ir::Window window = PoolWindow(op, SpatialExtents(x));
  const Expr planes = Pow(x, p).MoveAxis(-1, 1).Merge(0, 2).Unsqueeze(-1);
  const Expr sums = planes.Apply(ir::Conv{window},
                                 {op.Fill(Join({{1, 1}, ir::ToShape(window.size)}), 1, x.dtype())});
  return ImageResult(
      op, Pow(sums.Squeeze(-1).Unmerge(0, {x.extent(0), x.extent(-1)}).MoveAxis(1, -1), 1 / p));
}

constexpr Rule kRules[] = {
    {"conv2d depthwise_conv2d conv3d", "conv2d depthwise_conv2d conv3d", "Input Filter > Output",
     Conv},
    {"", "depthwise_conv2d_bias depthwise_conv3d_bias", "Input Filter Bias > Output", Conv},
    {"conv2d_transpose depthwise_conv2d_transpose conv3d_transpose",
     "conv2d_transpose depthwise_conv2d_transpose conv3d_transpose",
     "Input Filter output_size > Output", ConvTranspose},
    {"pool2d pool3d", "pool2d pool3d", "X kernel_size", PoolInput},
    {"", "lp_pool2d", "X", PowerPool},
};

}  // namespace

Family Convolutions() { return {"Convolution and pooling", kRules}; }

}  // namespace skiff::import
