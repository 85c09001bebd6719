#include "passes/passes.h"

#include <gtest/gtest.h>

#include "harness.h"
#include "points_case.h"

namespace skiff::testing {
namespace {

using Values = std::vector<Value*>;

// The primitives that are left after the passes, views aside.
std::string Optimized(const Ints& shape, const std::function<Values(Net&)>& build) {
  ir::Graph graph = BuildGraph({"graph", {{shape}}, build});
  passes::RunPasses(graph, true);
  std::string text;
  for (const auto& node : graph.nodes) {
    if (node->is_constant() || node->As<ir::Reshape>() != nullptr ||
        node->As<ir::Slice>() != nullptr)
      continue;
    text += (text.empty() ? "" : "; ") + node->Describe();
  }
  return text;
}

TEST(Passes, FuseDeformableAttentionAndAMaskThatIsAddedByHead) {
  const std::string text = Optimized({2, 56, 24}, [](Net& n) { return AttendDeformably(n, 8); });
  EXPECT_TRUE(text.ends_with("; sample_points")) << text;
  EXPECT_EQ(text.find("sample_points"), text.rfind("sample_points")) << text;
  EXPECT_EQ(Optimized({4, 9, 8}, AttendWithMaskByHead), "attention");
}

TEST(Passes, EachKeepsTheResultsOfRandomGraphs) {
  using namespace passes;
  for (uint32_t seed = 1; seed <= 60; ++seed) {
    const Case test = RandomCase(seed);
    const std::vector<Tensor> inputs = RandomInputs(test.requests[seed % 2], seed);
    ir::Graph graph = BuildGraph(test);
    graph.RemoveUnusedNodes();
    const std::vector<Tensor> expected = Interpret(graph, inputs);
    int position = 0;
    for (const auto pass : {SinkTransposes, SinkReshapes, FindActivations, FoldAffine,
                            MergeLinearLayers, ConvolveBeforeUpsampling, FuseAttention, HoistSlices,
                            MergeSiblings, FuseEpilogues, OrderNodes}) {
      pass(graph);
      const std::vector<Tensor> actual = Interpret(graph, inputs);
      for (size_t i = 0; i < expected.size(); ++i) {
        ASSERT_LE(RelativeError(expected[i], actual[i]), test.tolerance)
            << test.name << ", pass " << position;
      }
      ++position;
    }
  }
}

TEST(Passes, RandomGraphsRunOnTheCpu) {
  for (uint32_t seed = 100; seed < 250; ++seed)
    ExpectRightResults(RandomCase(seed), {{}, {.optimize = false}});
}

TEST(Passes, LeaveOneTransposeAtEachEndAndFoldBatchNorm) {
  EXPECT_EQ(Optimized({1, 3, 8, 8},
                      [](Net& n) -> Values {
                        Value* x = n.Input();
                        for (int64_t channels : {3, 8}) {
                          x = n.ChannelsFirst(n.Conv(n.ChannelsLast(x), channels, 8, {{3, 3}}));
                          x = n.Binary(Fn::kAdd, n.Binary(Fn::kMul, x, n.Weights({8, 1, 1})),
                                       n.Weights({8, 1, 1}));
                          x = n.Binary(Fn::kMul, x, n.Unary(Fn::kSigmoid, x));
                        }
                        return {x};
                      }),
            "transpose; conv +add +swish; conv +add +swish; transpose");
}

TEST(Passes, MergeBranchesAndThePointwiseLayerAfterThem) {
  EXPECT_EQ(Optimized({1, 8, 8, 8},
                      [](Net& n) -> Values {
                        Value* sum = n.Bias(n.Conv(n.Input(), 8, 8, {{5, 5}}));
                        for (const Ints& size : {Ints{5, 1}, Ints{1, 3}})
                          sum = n.Binary(Fn::kAdd, sum, n.Bias(n.Conv(n.Input(), 8, 8, {size})));
                        return {n.Conv(sum, 8, 4, {{1, 1}})};
                      }),
            "conv +add");
}

TEST(Passes, ConvolveBeforeUpsampling) {
  const auto optimized = [](int64_t size) {
    return Optimized({1, 32, 32, 64}, [=](Net& n) -> Values {
      return {n.Conv(n.Upsample(n.Input(), 2), 64, 8, {{size, size}})};
    });
  };
  EXPECT_EQ(optimized(1), "conv; resize");
  EXPECT_EQ(optimized(3), "conv; conv; conv; conv; concat; depth_to_space");
  EXPECT_EQ(optimized(5), "conv; depth_to_space");
}

TEST(Passes, KeepAResultThatIsAlsoAnOutput) {
  EXPECT_EQ(Optimized({4, 8},
                      [](Net& n) -> Values {
                        Value* y = n.Dense(n.Input(), 8, 8);
                        return {y, n.Relu(n.Binary(Fn::kMul, y, 2))};
                      }),
            "matmul +add; mul +clamp");
}

TEST(Passes, ComputeOnlyTheRowsThatASliceKeeps) {
  ir::Graph graph = BuildGraph(
      {"graph", {{{2, 50, 8}}}, [](Net& n) -> Values {
         Value* hidden = n.Dense(n.Input(), 8, 8);
         return {n.Slice(n.Binary(Fn::kAdd, hidden, n.Dense(n.Relu(hidden), 8, 8)), 1, 0, 1)};
       }});
  passes::RunPasses(graph, true);
  ir::Dim flops;
  for (const auto& node : graph.nodes) flops = flops + CountFlops(*node);
  EXPECT_EQ(flops.Typical(), 2 * (2 * 2 * 8 * 8));
}

}  // namespace
}  // namespace skiff::testing
