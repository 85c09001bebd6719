// How a tensor is mapped onto int8: its ranges, and the folding of its scales and shifts.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "harness.h"
#include "ir/quantization.h"
#include "passes/passes.h"
#include "quantize/statistics.h"

namespace skiff::testing {
namespace {

constexpr int64_t kChannels = 8;
constexpr float kStep = 1 / 32.0F;

Value* Quantized(Net& n, Value* x) { return ir::AddQuantize(n, x, 1 / kStep, kStep); }
Value* Gains(Net& n, int64_t channels = kChannels) { return n.Weights({channels}, 0.5F, 1); }
Value* Layer(Net& n, Value* x) { return n.Bias(n.Conv(x, kChannels, kChannels, {{1, 1}})); }

// These two are what `skiff quantize` writes before and after a pair of operators.
Value* Encoded(Net& n, Value* x, Value* gains, float shift = -128 * kStep) {
  return Quantized(n, n.Binary(Fn::kAdd, n.Binary(Fn::kMul, x, gains), shift));
}
Value* Decoded(Net& n, Value* x, Value* gains) {
  return n.Binary(Fn::kMul, n.Binary(Fn::kAdd, x, 128 * kStep),
                  n.Binary(Fn::kDiv, n.Scalar(1), gains));
}

// Checks the results, and returns the nodes that are left to run.
std::string Plan(const std::function<Value*(Net&)>& build) {
  const Case test{
      "codings", {{{2, 6, 6, kChannels}}}, [&](Net& n) { return std::vector{build(n)}; }};
  ir::Graph graph = BuildGraph(test);
  passes::RunPasses(graph, true);
  const std::vector<Tensor> inputs = RandomInputs(test.requests[0], 1);
  const Tensor expected = Interpret(BuildGraph(test), inputs)[0];
  const Tensor actual = Interpret(graph, inputs)[0];
  // Rounding can move a value that is on the edge of two levels.
  int64_t moved = 0;
  for (int64_t i = 0; i < expected.size(); ++i)
    moved += !(std::abs(expected.data<float>()[i] - actual.data<float>()[i]) < 1e-4F);
  EXPECT_LE(moved, expected.size() / 50);
  std::string plan;
  for (const auto& node : graph.nodes) {
    if (!node->is_constant()) plan += (plan.empty() ? "" : "; ") + node->Describe();
  }
  return plan;
}

TEST(Codings, TheQuantiserStandsInForAReluOnlyIfZeroIsItsLowestLevel) {
  const auto plan = [](float sign, float shift) {
    return Plan([&](Net& n) {
      return Encoded(n, n.Relu(Layer(n, n.Input())), n.Binary(Fn::kMul, Gains(n), sign), shift);
    });
  };
  EXPECT_EQ(plan(1, -128 * kStep), "conv +add +quantize");
  EXPECT_EQ(plan(1, -127 * kStep), "conv +add +clamp +add +quantize");
  EXPECT_EQ(plan(-1, -128 * kStep), "conv +add +clamp +mul +add +quantize");
}

TEST(Codings, ScalesAndShiftsAfterAnActivationMerge) {
  EXPECT_EQ(Plan([](Net& n) {
              Value* x = n.Unary(Fn::kHardSwish, Layer(n, n.Input()), 1 / 6.0F, 0.5F);
              return Encoded(n, n.Binary(Fn::kAdd, n.Binary(Fn::kMul, x, 3), 1), Gains(n));
            }),
            "conv +add +hard_swish +mul +add +quantize");
}

TEST(Codings, AResidualIsAddedAsItIsStored) {
  const auto plan = [](bool has_same_gains, bool is_last) {
    return Plan([&](Net& n) {
      Value* gains = Gains(n);
      Value* x = Encoded(n, n.Relu(Layer(n, n.Input())), gains);
      Value* y = n.Relu(n.Binary(Fn::kAdd, Decoded(n, x, gains), Layer(n, x)));
      return is_last ? y : Encoded(n, y, has_same_gains ? gains : Gains(n));
    });
  };
  EXPECT_EQ(plan(true, false), "conv +add +quantize; conv +add +add +quantize");
  EXPECT_EQ(plan(false, false), "conv +add +quantize; conv +add +add +mul +quantize");
  EXPECT_EQ(plan(true, true), "conv +add +quantize; conv +add +add +mul +clamp");
}

TEST(Codings, LayersAreQuantisedAheadOfAPoolAndAConcat) {
  const std::string plan = Plan([](Net& n) {
    Value* x = n.Concat({n.Relu(Layer(n, n.Input())), Layer(n, n.Input())}, 3);
    return Encoded(n, n.Add(ir::Pool{ir::Pool::Kind::kMax, n.WindowOver(x, {{3, 3}, 2})}, {x}),
                   Gains(n, 2 * kChannels));
  });
  EXPECT_EQ(plan, "conv +add +quantize; conv +add +quantize; concat; pool");
}

// Each sample has a row of zeros and a row of these values.
std::vector<float> HighsOf(const std::vector<std::array<float, 3>>& samples) {
  quantize::Statistics statistics({.channels = 3}, samples.size());
  for (const auto& [a, b, c] : samples)
    statistics.Add(Tensor::Borrow({2, 3}, std::array<float, 6>{0, 0, 0, a, b, c}.data()));
  EXPECT_TRUE(statistics.StartsAtZero());
  return statistics.Highs();
}

TEST(Codings, RangesGetAMarginOnlyIfTheSamplesDisagree) {
  EXPECT_EQ(HighsOf({{8, 1, 0}, {8, 1, 0}}), (std::vector<float>{8, 1, 0}));
  // The third channel may be a rare feature like the others, which no sample has woken.
  const std::vector<float> highs = HighsOf({{8, 0, 0}, {0, 4, 0}});
  EXPECT_GE(std::ranges::min(highs), 8);
  EXPECT_LE(std::ranges::max(highs), 16);
}

}  // namespace
}  // namespace skiff::testing
