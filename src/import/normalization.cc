#include "import/op.h"

namespace skiff::import {
namespace {

// A value for each channel, in a shape that broadcasts to x.
Expr PerChannel(const Op& op, const Expr& x, const Expr& values) {
  return values.Flat().AlignedAt(op.ChannelsLast() || x.rank() < 2 ? x.rank() - 1 : 1, x.rank());
}

Expr BatchNorm(Op& op) {
  const Expr x = op.Input();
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
  Expr y = x.Merge(x.Axis(op.Int("begin_norm_axis", 1)), x.rank())
               .Apply(ir::Normalize{static_cast<float>(op.Float("epsilon", 1e-5))});
  if (op.Has("Scale")) y = y * op.Input("Scale").Flat();
  if (op.Has("Bias")) y = y + op.Input("Bias").Flat();
  return y.Reshape(x.shape());
}

constexpr Rule kRules[] = {
    {"batch_norm sync_batch_norm", "batch_norm sync_batch_norm", "X Mean Variance Scale Bias > Y",
     BatchNorm},
    {"layer_norm", "layer_norm", "X Scale Bias > Y", LayerNorm},
};

}  // namespace

Family Normalization() { return {"Normalisation", kRules}; }

}  // namespace skiff::import
