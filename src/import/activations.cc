#include "import/op.h"

namespace skiff::import {
namespace {

template <Fn kFunction>
Expr Plain(Op& op) {
  return op.Input().Apply(kFunction);
}

Expr HardSwish(Op& op) {
  const double threshold = op.Float("threshold", 6);
  const Expr y = op.Input().Apply(Fn::kHardSwish, 1 / threshold, op.Float("offset", 3) / threshold);
  return Affine(y, threshold / op.Float("scale", 6));
}

Expr Softmax(Op& op) {
  const Expr x = op.Input();
  if (x.rank() == 0) return x.Flat().Apply(ir::Softmax{0}).Reshape({});
  return x.Apply(ir::Softmax{x.Axis(op.Int("axis", -1))});
}

Expr Dropout(Op& op) {
  const bool scales =
      op.Choice("dropout_implementation|mode", {"downgrade_in_infer", "upscale_in_train"}) == 0;
  return scales ? Affine(op.Input(), 1 - op.Float("dropout_prob|p", 0.5)) : op.Input();
}

constexpr Rule kRules[] = {
    {"relu", "relu", "X", [](Op& op) { return Relu(op.Input()); }},
    {"sigmoid", "sigmoid", "X", Plain<Fn::kSigmoid>},
    {"tanh", "tanh", "X", Plain<Fn::kTanh>},
    {"gelu", "gelu", "X",
     [](Op& op) { return op.Input().Apply(op.Flag("approximate") ? Fn::kGeluTanh : Fn::kGelu); }},
    {"swish silu", "swish silu", "X",
     [](Op& op) { return op.Input().Apply(Fn::kSwish, op.Float("beta", 1)); }},
    {"hard_sigmoid", "hardsigmoid", "X",
     [](Op& op) {
       return op.Input().Apply(Fn::kHardSigmoid, op.Float("slope", 0.2), op.Float("offset", 0.5));
     }},
    {"hard_swish", "hardswish", "X", HardSwish},
    {"softmax", "softmax", "X", Softmax},
    {"dropout dropout_nd", "dropout", "X Seed p", Dropout},
};

}  // namespace

Family Activations() { return {"Activations", kRules}; }

}  // namespace skiff::import
