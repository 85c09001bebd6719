// Imports loss functions, which deployed models use for scores such as perplexity.
#include "import/ops/indices.h"

namespace skiff::import {
namespace {

constexpr int64_t kIgnoredLabel = -100;

Expr Total(const Expr& x) { return x.Reduce(Reduction::kSum, x.AllAxes(), false); }
Expr Mean(const Expr& x) { return x.Reduce(Reduction::kMean, x.AllAxes(), false); }

Expr IsCounted(const Op& op, const Expr& labels) {
  return Not(Equal(labels, Dim(op.Int("ignore_index", kIgnoredLabel))));
}

// Takes each label's element along an axis, or 0 for a label that is ignored.
Expr AtLabels(const Op& op, const Expr& x, const Expr& labels, int axis) {
  const Expr wide = labels.Cast(DType::kInt64);
  const Expr counted = IsCounted(op, wide);
  // A negative label must be out of range, and not count from the end.
  const Expr index = Select(counted, Select(wide >= 0, wide, wide - x.extent(axis)), 0);
  return Select(counted, TakeAlong(x, index, axis), 0);
}

Expr CrossEntropy(const Op& op, const Expr& logarithms, int axis) {
  const Expr labels = op.Input("Label");
  if (op.Flag("soft_label"))
    return -Select(Equal(labels, 0), labels, labels * logarithms).Sum(axis);
  return 0 - AtLabels(op, logarithms, labels.Reshape(logarithms.ShapeWith(axis, 1)), axis);
}

Expr SoftmaxCrossEntropy(Op& op) {
  const Expr x = op.Input("Logits");
  const int axis = x.Axis(op.Int("axis", -1));
  if (!op.Flag("use_softmax", true)) {
    op.Set("Loss", CrossEntropy(op, Log(x), axis));
    return x;
  }
  const Expr shifted = x - x.Reduce(Reduction::kMax, {axis});
  op.Set("Loss", CrossEntropy(op, shifted - Log(Exp(shifted).Sum(axis)), axis));
  return x.Apply(ir::Softmax{axis});
}

Expr SigmoidCrossEntropy(Op& op) {
  const Expr x = op.Input();
  const Expr labels = op.Input("Label").Cast(x.dtype());
  const Expr weights = op.Has("pos_weight") ? op.Input("pos_weight") : x.Like(1);
  const Expr tail = Exp(-Abs(x)).Apply(Fn::kLog1p);
  // Paddle 2 weighs only one part of -log(sigmoid(x)).
  const Expr rest = op.IsSince(3, 0) ? weights * Relu(-x) + x : Relu(x);
  const Expr counted = IsCounted(op, labels.Cast(DType::kInt64));
  const Expr loss = Select(counted, rest - x * labels + weights * tail, 0);
  return op.Flag("normalize") ? loss / Max(Total(counted.Cast(x.dtype())), 1e-5) : loss;
}

Expr BinaryCrossEntropy(Op& op) {
  constexpr double kLowestLogarithm = -100;
  const Expr x = op.Input();
  const Expr labels = op.Input("Label");
  return (labels - 1) * Max(Log(1 - x), kLowestLogarithm) - labels * Max(Log(x), kLowestLogarithm);
}

Expr LogLoss(Op& op) {
  const Expr x = op.Input("Predicted");
  const Expr labels = op.Input("Labels");
  const double epsilon = op.Float("epsilon");
  return (labels - 1) * Log(1 - x + epsilon) - labels * Log(x + epsilon);
}

Expr NegativeLogLikelihood(Op& op) {
  enum { kMean, kSum, kNone };
  const Expr x = op.Input();
  const Expr labels = op.Input("Label").Reshape(x.ShapeWith(1, 1));
  const Expr of_class = op.Has("Weight") ? op.Input("Weight").AlignedAt(1, x.rank()) : x.Like(1);
  const Expr weights = AtLabels(op, of_class.Expand(x.shape()), labels, 1);
  const Expr losses = (0 - AtLabels(op, x, labels, 1) * weights).Squeeze(1);
  const int reduction = op.Choice("reduction", {"mean", "sum", "none"});
  const Expr total = Total(weights);
  op.Set("Total_weight", reduction == kNone ? x.Like(0) : total);
  if (reduction == kNone) return losses;
  return reduction == kSum ? Total(losses)
                           : Total(losses) / Select(Equal(total, 0), x.Like(1), total);
}

Expr KullbackLeibler(Op& op) {
  enum { kMean, kSum, kBatchMean, kNone };
  const Expr x = op.Input();
  const Expr target = op.Input("Target");
  const Expr losses = op.Flag("log_target")
                          ? Exp(target) * (target - x)
                          : Select(target <= 0, x.Like(0), target * (Log(target) - x));
  const int reduction = op.Choice("reduction", {"mean", "sum", "batchmean", "none"});
  if (reduction == kNone) return losses;
  if (reduction == kMean) return Mean(losses);
  return reduction == kSum || x.rank() == 0 ? Total(losses) : Total(losses) / x.extent(0);
}

Expr Huber(Op& op) {
  const double delta = op.Float("delta");
  const Expr residual = op.Input("Y") - op.Input();
  op.Set("Residual", residual);
  return Select(Abs(residual) <= delta, residual * residual / 2,
                (Abs(residual) - delta / 2) * delta);
}

Expr SmoothLabels(Op& op) {
  const Expr x = op.Input();
  const double epsilon = op.Float("epsilon", 0);
  const Expr prior = op.Has("PriorDist") ? op.Input("PriorDist").Flat() : 1 / x.Like(x.extent(-1));
  return x * (1 - epsilon) + prior * epsilon;
}

Expr IdentityLoss(Op& op) {
  enum { kSum, kMean };
  const int64_t reduction = op.Int("reduction", kMean);
  if (reduction == kSum) return Total(op.Input());
  return reduction == kMean ? Mean(op.Input()) : op.Input();
}

Expr Accuracy(Op& op) {
  const Expr hits = Equal(op.Input("Indices").ExpectRank(2), op.Input("Label").Flat().Unsqueeze(1))
                        .Reduce(Reduction::kMax, {1});
  const Expr correct = Total(hits.Cast(DType::kInt32));
  op.Set("Correct", correct);
  op.Set("Total", correct.Like(hits.extent(0)));
  return correct.Cast(DType::kFloat32) / ir::Max(hits.extent(0), 1);
}

constexpr Rule kRules[] = {
    {"softmax_with_cross_entropy", "cross_entropy_with_softmax", "Logits Label > Softmax Loss",
     SoftmaxCrossEntropy},
    {"cross_entropy cross_entropy2", "", "X Label > Y",
     [](Op& op) { return CrossEntropy(op, Log(op.Input()), op.Input().Axis(-1)); }},
    {"sigmoid_cross_entropy_with_logits", "sigmoid_cross_entropy_with_logits", "X Label pos_weight",
     SigmoidCrossEntropy},
    {"bce_loss", "bce_loss", "X Label", BinaryCrossEntropy},
    {"log_loss", "log_loss", "Predicted Labels > Loss", LogLoss},
    {"nll_loss", "nll_loss", "X Label Weight > Out Total_weight", NegativeLogLikelihood},
    {"kldiv_loss", "kldiv_loss", "X Target > Loss", KullbackLeibler},
    {"huber_loss", "huber_loss", "X Y > Out Residual", Huber},
    {"label_smooth", "label_smooth", "X PriorDist", SmoothLabels},
    {"identity_loss", "identity_loss", "X", IdentityLoss},
    {"squared_l2_norm", "squared_l2_norm", "X",
     [](Op& op) { return Total(op.Input() * op.Input()).Flat(); }},
    {"accuracy", "accuracy", "Out Indices Label > Accuracy Correct Total", Accuracy},
};

}  // namespace

Family Losses() { return {"Losses", kRules}; }

}  // namespace skiff::import
