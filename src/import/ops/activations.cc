// Imports activation functions and softmax.
#include "import/ops/image.h"
#include "import/ops/releases.h"

namespace skiff::import {
namespace {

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

Expr LogSoftmax(Op& op) {
  const Expr x = op.Input();
  const Axes axes = x.rank() == 0 ? Axes{} : Axes{x.Axis(op.Int("axis", -1))};
  const Expr shifted = x - x.Reduce(Reduction::kMax, axes);
  return shifted - Log(Exp(shifted).Reduce(Reduction::kSum, axes));
}

Expr PRelu(Op& op) {
  const Expr x = op.Input();
  const Expr slope = op.Input("Alpha");
  enum { kAll, kChannel, kElement };
  const int mode = op.Choice("mode", {"all", "channel", "element"});
  if (mode == kAll) return Binary(Fn::kPRelu, x, slope.Reshape({}));
  if (mode == kElement) return Binary(Fn::kPRelu, x, slope.Reshape(x.Extents(1, x.rank())));
  return Binary(Fn::kPRelu, x, PerChannel(op, x, slope));
}

// Returns x where it is positive, and alpha * (exp(x / width) - 1) elsewhere.
Expr Exponential(const Expr& x, double alpha, double width = 1) {
  return Relu(x) +
         Affine(Exp(Affine(x.Apply(Fn::kClamp, -kInfinity, 0), 1 / width)), alpha, -alpha);
}

Expr Softplus(const Expr& x, double beta, double threshold) {
  const Expr scaled = Affine(x, beta);
  return Select(scaled > threshold, x, Affine(Log(Exp(scaled) + 1), 1 / beta));
}

Expr LogSigmoid(Op& op) {
  const Expr x = op.Input();
  return Min(x, 0) - Log(Exp(-Abs(x)) + 1);
}

Expr SoftShrink(Op& op) {
  const double lambda = op.Float("lambda|threshold", 0.5);
  return op.Input() - op.Input().Apply(Fn::kClamp, -lambda, lambda);
}

Expr HardShrink(Op& op) {
  const Expr x = op.Input();
  const double threshold = op.Float("threshold", 0.5);
  return Select(KeepsValuesAtThreshold(op) ? Abs(x) < threshold : Abs(x) <= threshold, x.Like(0),
                x);
}

Expr Maxout(Op& op) {
  const Expr x = op.Input();
  const int axis = x.Axis(op.Int("axis", 1));
  const int64_t groups = op.Int("groups");
  return x.Unmerge(axis, {ir::FloorDiv(x.extent(axis), groups), groups})
      .Reduce(Reduction::kMax, {axis + 1}, false);
}

Expr SwiGlu(Op& op) {
  const Expr x = op.Input();
  if (op.Has("Y")) return x.Apply(Fn::kSwish, 1) * op.Input("Y");
  const Dim half = ir::FloorDiv(x.extent(-1), 2);
  return x.Slice(-1, 0, half).Apply(Fn::kSwish, 1) * x.Slice(-1, half, half);
}

constexpr Rule kRules[] = {
    {"relu", "relu", "X", [](Op& op) { return Relu(op.Input()); }},
    {"sigmoid", "sigmoid", "X", [](Op& op) { return Sigmoid(op.Input()); }},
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
    {"log_softmax", "log_softmax", "X", LogSoftmax},
    {"relu6", "relu6", "X",
     [](Op& op) { return op.Input().Apply(Fn::kClamp, 0, op.Float("threshold", 6)); }},
    {"brelu", "hardtanh", "X",
     [](Op& op) {
       return op.Input().Apply(Fn::kClamp, op.Float("t_min", 0), op.Float("t_max", 24));
     }},
    {"leaky_relu", "leaky_relu", "X",
     [](Op& op) {
       return op.Input().Apply(Fn::kLeakyRelu, op.Float("alpha|negative_slope", 0.02));
     }},
    {"prelu", "prelu", "X Alpha", PRelu},
    {"thresholded_relu", "thresholded_relu", "X",
     [](Op& op) {
       return Select(op.Input() <= op.Float("threshold", 1), op.Input().Like(op.Float("value", 0)),
                     op.Input());
     }},
    {"elu", "elu", "X", [](Op& op) { return Exponential(op.Input(), op.Float("alpha", 1)); }},
    {"celu", "celu", "X",
     [](Op& op) { return Exponential(op.Input(), op.Float("alpha", 1), op.Float("alpha", 1)); }},
    {"selu", "selu", "X",
     [](Op& op) {
       return Exponential(op.Input(), op.Float("alpha", 1.6732632423543772)) *
              op.Float("scale", 1.0507009873554805);
     }},
    {"softplus", "softplus", "X",
     [](Op& op) { return Softplus(op.Input(), op.Float("beta", 1), op.Float("threshold", 20)); }},
    {"mish", "mish", "X",
     [](Op& op) {
       return op.Input() * Tanh(Softplus(op.Input(), 1, op.Float("threshold|lambda", 20)));
     }},
    {"logsigmoid", "logsigmoid", "X", LogSigmoid},
    {"softsign", "softsign", "X", [](Op& op) { return op.Input() / (Abs(op.Input()) + 1); }},
    {"softshrink", "softshrink", "X", SoftShrink},
    {"hard_shrink", "hardshrink", "X", HardShrink},
    {"tanh_shrink", "tanh_shrink", "X", [](Op& op) { return op.Input() - Tanh(op.Input()); }},
    {"stanh", "stanh", "X",
     [](Op& op) {
       return Tanh(op.Input() * op.Float("scale_a", 0.67)) * op.Float("scale_b", 1.7159);
     }},
    {"maxout", "maxout", "X", Maxout},
    {"", "swiglu", "X Y", SwiGlu},
};

}  // namespace

Family Activations() { return {"Activations", kRules}; }

}  // namespace skiff::import
