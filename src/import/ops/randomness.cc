// Imports the operators that draw random numbers.
#include "import/ops/randomness.h"

#include <cmath>
#include <numbers>

#include "base/dtype.h"
#include "import/ops/indices.h"

namespace skiff::import {
namespace {

using enum ir::Random::Distribution;

Expr Draw(const Op& op, ir::Random::Distribution distribution, const Shape& shape,
          DType dtype = DType::kFloat64, int64_t seed = 0) {
  return op.Wrap(
      op.builder().Add(ir::Random{distribution, dtype, shape, static_cast<uint64_t>(seed)}, {}));
}

// Draws once for each element of the distribution's parameter.
Expr DrawWith(ir::Random::Distribution distribution, const Expr& parameter) {
  return parameter.Apply(ir::Random{distribution, parameter.dtype(), parameter.shape()});
}

// The draws have the rate 1. They are kept from 0, since callers divide by them or take logarithms.
Expr DrawExponential(const Op& op, const Shape& shape) {
  return Max(-(-Draw(op, kUniform, shape)).Apply(Fn::kLog1p), std::numeric_limits<double>::min());
}

Expr DrawIntegers(const Op& op, const Shape& shape, int64_t low, int64_t high, int64_t seed) {
  Check(low < high, "there is no integer from {} to below {}", low, high);
  const Expr bounds = op.Constant(Ints{low, high - 1});
  const Expr offset = Draw(op, kUniform, shape, DType::kFloat64, seed) *
                      (static_cast<double>(high) - static_cast<double>(low));
  return Min(offset.Cast(DType::kInt64) + bounds.At(0, 0), bounds.At(0, 1));
}

// An operator either overwrites X, or makes a tensor.
ir::Type ResultType(const Op& op) {
  if (op.Has("X")) return *op.Input().value();
  Shape shape = op.Dims("ShapeTensor|ShapeTensorList|shape");
  if (op.Has("Input")) {
    shape[ir::NormalizeAxis(op.Int("output_dim_idx", 0), static_cast<int>(shape.size()))] =
        op.Input("Input").extent(op.Int("input_dim_idx", 0));
  }
  return {op.Type("dtype", DType::kFloat32), shape};
}

Expr Gaussian(Op& op) {
  const auto [dtype, shape] = ResultType(op);
  return Affine(Draw(op, kNormal, shape, dtype, op.Int("seed", 0)), op.Float("std", 1),
                op.Float("mean", 0));
}

Expr Uniform(Op& op) {
  const auto [dtype, shape] = ResultType(op);
  const Expr low = op.Scalar("min", dtype, -1);
  const Expr x =
      Draw(op, kUniform, shape, dtype, op.Int("seed", 0)) * (op.Scalar("max", dtype, 1) - low) +
      low;
  const int64_t count = op.Int("diag_num", 0);
  const Dim step = Dim(op.Int("diag_step", 0)) + 1;
  const double value = op.Float("diag_val", 1);
  if (count <= 0) return x;
  return Scatter(x.Flat(), x.Iota(count) * step, x.Like(value)).Reshape(shape);
}

// Inverts the normal distribution's cumulative function between the bounds.
Expr TruncatedGaussian(Op& op) {
  const auto [dtype, shape] = ResultType(op);
  const double mean = op.Float("mean", 0);
  const double deviation = op.Float("std", 1);
  const double low = op.Float("a", mean - 2 * deviation);
  const double high = op.Float("b", mean + 2 * deviation);
  const double width = deviation * std::numbers::sqrt2;
  const double first = std::erf((low - mean) / width);
  const Expr levels = Affine(Draw(op, kUniform, shape, dtype, op.Int("seed", 0)),
                             std::erf((high - mean) / width) - first, first);
  return Affine(levels.Apply(Fn::kErfInverse), width, mean).Apply(Fn::kClamp, low, high);
}

Expr Integers(Op& op) {
  const auto [dtype, shape] = ResultType(op);
  return DrawIntegers(op, shape, op.Int("low|from", 0), op.Int("high|to"), op.Int("seed", 0))
      .Cast(dtype);
}

Expr Permutation(Op& op) {
  return Sort(Draw(op, kUniform, {op.Int("n")}, DType::kFloat64, op.Int("seed", 0)), 0)
      .indices.Cast(op.Type("dtype", DType::kInt64));
}

Expr Bernoulli(Op& op) {
  const Expr p = op.Input();
  RequireAll(op, (p >= 0) & (p <= 1), "the number of probabilities outside [0, 1]");
  return (Draw(op, kUniform, p.shape(), p.dtype()) < p).Cast(p.dtype());
}

// Picks `count` columns from each row of float64 weights, with replacement.
Expr Choose(const Op& op, const Expr& weights, const Dim& count) {
  const Expr totals = RunningSum(weights, 1);
  const Dim last = weights.extent(1) - 1;
  const Expr levels = Draw(op, kUniform, {weights.extent(0), count}) * totals.Slice(1, last, 1);
  return Min(totals.Apply(ir::Search{.right = true}, {levels}), last);
}

Expr Multinomial(Op& op) {
  const Expr x = op.Input();
  const Expr weights = x.Merge(0, x.Axis(-1)).Cast(DType::kFloat64);
  const Dim count = op.OneDim("num_samples", 1);
  const bool replaces = op.Flag("replacement") || count == 1;
  const Expr possible = (weights > 0).Cast(DType::kInt64).Sum(1);
  RequireAll(op, (weights >= 0).Reduce(Reduction::kMin, {1}) & (possible >= (replaces ? 1 : count)),
             "the number of distributions with a negative weight or too few positive ones");
  // The categories that arrive first, at exponential times of their own rates, are such a sample.
  const Expr chosen =
      replaces ? Choose(op, weights, count)
               : TopK(Log(weights) - Log(DrawExponential(op, weights.shape())), 1, count).indices;
  return chosen.Reshape(x.ShapeWith(-1, count));
}

Expr Binomial(Op& op) {
  const Expr count = op.Input("count").Cast(DType::kFloat64);
  return count
      .Apply(ir::Random{kBinomial, count.dtype(), count.shape()},
             {op.Input("prob").Cast(count.dtype())})
      .Cast(DType::kInt64);
}

Expr Dirichlet(Op& op) {
  const Expr gammas = DrawWith(kGamma, op.Input("Alpha").Cast(DType::kFloat64));
  return (gammas / gammas.Sum(-1)).Cast(op.Input("Alpha").dtype());
}

Expr GumbelSoftmax(Op& op) {
  const Expr x = op.Input();
  const int axis = x.Axis(op.Int("axis", -1));
  const Expr noisy =
      (x - Log(DrawExponential(op, x.shape())).Cast(x.dtype())) / op.Float("temperature", 1);
  if (!op.Flag("hard")) return noisy.Apply(ir::Softmax{axis});
  return Equal(x.Positions(axis), TopK(noisy, axis, 1).indices).Cast(x.dtype());
}

Expr KeptAtRandom(const Op& op, const Expr& x, double probability, int64_t seed) {
  return Select(Draw(op, kUniform, x.shape(), DType::kFloat32, seed) >= probability, x, 0);
}

Expr RandomRelu(Op& op) {
  const Expr x = op.Input();
  const double lower = op.Float("lower");
  const double upper = op.Float("upper");
  if (!IsTraining(op)) return x.Apply(Fn::kLeakyRelu, (lower + upper) / 2);
  return Binary(Fn::kPRelu, x,
                Affine(Draw(op, kUniform, x.shape(), x.dtype()), upper - lower, lower));
}

constexpr Rule kRules[] = {
    {"dropout dropout_nd", "dropout", "X Seed p",
     [](Op& op) {
       return Dropout(op, op.Input(),
                      {"dropout_prob|p", "dropout_implementation|mode", "fix_seed", "seed"});
     }},
    {"rrelu", "rrelu", "X", RandomRelu},
    {"gaussian_random", "gaussian", "shape", Gaussian},
    {"", "gaussian_inplace", "X", Gaussian},
    {"truncated_gaussian_random", "truncated_gaussian_random", "", TruncatedGaussian},
    {"uniform_random uniform_random_batch_size_like", "uniform", "shape min max", Uniform},
    {"uniform_random_inplace", "uniform_inplace", "X", Uniform},
    {"randint", "randint", "shape", Integers},
    {"", "random", "X", Integers},
    {"randperm", "randperm", "", Permutation},
    {"bernoulli", "bernoulli", "X", Bernoulli},
    {"multinomial", "multinomial", "X num_samples", Multinomial},
    {"", "binomial", "count prob", Binomial},
    {"poisson", "poisson", "X", [](Op& op) { return DrawWith(kPoisson, op.Input()); }},
    {"exponential", "exponential", "X",
     [](Op& op) {
       return (DrawExponential(op, op.Input().shape()) / op.Float("lambda|lam", 1))
           .Cast(op.Input().dtype());
     }},
    {"", "standard_gamma", "X", [](Op& op) { return DrawWith(kGamma, op.Input()); }},
    {"dirichlet", "dirichlet", "Alpha", Dirichlet},
    {"gumbel_softmax", "gumbel_softmax", "X", GumbelSoftmax},
};

}  // namespace

Expr DropAtRandom(const Op& op, const Expr& x, double probability, int64_t seed) {
  if (probability == 0) return x;
  return KeptAtRandom(op, x / (1 - probability), probability, seed);
}

Expr Dropout(const Op& op, const Expr& x, const DropoutNames& names) {
  const double probability = op.Float(names.probability, 0.5);
  const bool upscales = op.Choice(names.mode, {"downgrade_in_infer", "upscale_in_train"}) == 1;
  const bool has_seed = op.Flag(names.has_seed);
  const int64_t seed = op.Int(names.seed, 0) * int64_t{has_seed};
  if (!IsTraining(op)) return upscales ? x : Affine(x, 1 - probability);
  return upscales ? DropAtRandom(op, x, probability, seed) : KeptAtRandom(op, x, probability, seed);
}

Family Randomness() { return {"Random numbers", kRules}; }

}  // namespace skiff::import
