// Imports BatchNorm, LayerNorm, GroupNorm, InstanceNorm and the other normalisations.
#include "import/ops/image.h"

namespace skiff::import {
namespace {

// Applies the optional gain and bias of each channel to the normalised x.
Expr Restore(Op& op, Expr x) {
  if (op.Has("Scale")) x = x * PerChannel(op, x, op.Input("Scale"));
  return op.Has("Bias") ? x + PerChannel(op, x, op.Input("Bias")) : x;
}

Expr NormalizeRows(Op& op, const Expr& x) {
  return x.Apply(ir::LayerNorm{static_cast<float>(op.Float("epsilon", 1e-5))});
}

Expr BatchNorm(Op& op) {
  const Expr x = op.Input();
  // Protobuf programs are run with is_test set, whatever they say.
  if (!op.Flag("use_global_stats") &&
      (op.Flag("trainable_statistics") || (op.is_pir() && !op.Flag("is_test", true)))) {
    const Expr channels = x.MoveAxis(ChannelAxis(op, x), 0);
    return Restore(op, NormalizeRows(op, channels.Merge(1, x.rank()))
                           .Reshape(channels.shape())
                           .MoveAxis(0, ChannelAxis(op, x)));
  }
  const Expr gain = op.Optional("Scale");
  const Expr bias = op.Optional("Bias");
  const Expr deviation = Sqrt(op.Input("Variance") + op.Float("epsilon", 1e-5));
  const Expr scale = gain.defined() ? gain / deviation : 1 / deviation;
  const Expr offset = op.Input("Mean") * scale;
  const Expr shift = bias.defined() ? bias - offset : -offset;
  return x * PerChannel(op, x, scale) + PerChannel(op, x, shift);
}

Expr LayerNorm(Op& op) {
  const Expr x = op.Input();
  Expr y = NormalizeRows(op, x.Merge(x.Axis(op.Int("begin_norm_axis", 1)), x.rank()));
  if (op.Has("Scale")) y = y * op.Input("Scale").Flat();
  if (op.Has("Bias")) y = y + op.Input("Bias").Flat();
  return y.Reshape(x.shape());
}

Expr NormalizeGroups(Op& op, const Dim& groups) {
  const int axis = ChannelAxis(op, op.Input());
  const Expr x = op.Input().MoveAxis(axis, 1);
  const Expr grouped = x.Unmerge(1, {groups, ir::FloorDiv(x.extent(1), groups)});
  return Restore(
      op, NormalizeRows(op, grouped.Merge(2, grouped.rank())).Reshape(x.shape()).MoveAxis(1, axis));
}

Expr L2Normalize(Op& op) {
  const Expr x = op.Input();
  const Expr norm = Sqrt((x * x).Sum(x.Axis(op.Int("axis"))) + op.Float("epsilon", 1e-10));
  op.Set("Norm", norm);
  return x / norm;
}

Expr LocalResponseNorm(Op& op) {
  const Expr x = ImageInput(op, "X");
  const int64_t size = op.Has("n") ? PerAxis(op, "n", 1)[0] : 5;
  const Expr squares = (x * x).Merge(0, x.rank() - 1).Unsqueeze(-1).Unsqueeze(1);
  const ir::Window window{{1, size}, {1, 1}, {1, 1}, {0, (size - 1) / 2}, {1, x.extent(-1)}};
  const Expr sums =
      squares.Apply(ir::Conv{window}, {op.Fill({1, 1, 1, size}, 1, x.dtype())}).Reshape(x.shape());
  return ImageResult(
      op, x * Pow(sums * op.Float("alpha", 1e-4) + op.Float("k", 2), -op.Float("beta", 0.75)));
}

Expr SpectralNorm(Op& op) {
  constexpr int64_t kMaxIterations = 1000;
  const Expr weight = op.Input("Weight");
  const Expr matrix = weight.MoveAxis(op.Int("dim", 0), 0).Merge(1, weight.rank());
  const auto unit = [&](const Expr& x) {
    return x / (Sqrt((x * x).Sum(0)) + op.Float("eps", 1e-12));
  };
  const int64_t iterations = op.Int("power_iters", 1);
  Check(iterations <= kMaxIterations, "power_iters is {}; the limit is {}", iterations,
        kMaxIterations);
  Expr u = op.Input("U").Flat();
  Expr v = op.Input("V").Flat();
  for (int64_t i = 0; i < iterations; ++i) {
    v = unit(MatMul(u, matrix));
    u = unit(MatMul(matrix, v));
  }
  return weight / MatMul(u, MatMul(matrix, v));
}

Expr ClipByNorm(Op& op) {
  const Expr x = op.Input();
  const double limit = op.Float("max_norm");
  return x * (limit / Max(Sqrt((x * x).Reduce(Reduction::kSum, x.AllAxes())), limit));
}

constexpr Rule kRules[] = {
    {"batch_norm sync_batch_norm", "batch_norm sync_batch_norm", "X Mean Variance Scale Bias > Y",
     BatchNorm},
    {"layer_norm", "layer_norm", "X Scale Bias > Y", LayerNorm},
    {"instance_norm", "instance_norm", "X Scale Bias > Y",
     [](Op& op) { return NormalizeGroups(op, op.Input().extent(1)); }},
    {"group_norm", "group_norm", "X Scale Bias > Y",
     [](Op& op) { return NormalizeGroups(op, op.Int("groups")); }},
    {"affine_channel", "affine_channel", "X Scale Bias",
     [](Op& op) { return Restore(op, op.Input()); }},
    {"norm", "norm", "X > Out Norm", L2Normalize},
    {"lrn", "", "X", LocalResponseNorm},
    {"spectral_norm", "spectral_norm", "Weight U V", SpectralNorm},
    {"clip_by_norm", "clip_by_norm", "X", ClipByNorm},
};

}  // namespace

Family Normalization() { return {"Normalisation", kRules}; }

}  // namespace skiff::import
