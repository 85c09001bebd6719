// The paths of the GPU's kernels that the common cases are too small or too regular to reach.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "api/compiled_graph.h"
#include "function_cases.h"
#include "harness.h"
#include "needs.h"
#include "regions_case.h"

namespace skiff::testing {
namespace {

using Values = std::vector<Value*>;

const Options kFp32 = {.device = Device::kCuda};
const Options kUnfused = {.device = Device::kCuda, .optimize = false};
const Options kHalf = {.device = Device::kCuda, .precision = Precision::kHalf};

class Gpu : public ::testing::Test {
  void SetUp() override { SKIFF_NEEDS("cuda"); }
};

void ExpectRightOnGpu(const Case& test, const std::vector<Options>& settings = {kFp32, kHalf}) {
  for (const StepInfo& step : CompiledGraph(BuildGraph(test), ResolveOptions(kFp32)).Steps())
    EXPECT_EQ(step.device, "cuda") << step.kernel;
  ExpectRightResults(test, settings);
}

TEST_F(Gpu, RunsRandomGraphs) {
  for (uint32_t seed = 100; seed < 250; ++seed)
    ExpectRightResults(RandomCase(seed), {kFp32, kUnfused});
}

// From one row, which takes split-K, to many tiles for each block.
TEST_F(Gpu, RunsGemmsInEveryTiling) {
  ExpectRightOnGpu({"wide",
                    {{{1, 72}}, {{100, 72}}, {{1500, 72}}, {{5001, 72}}, {{30001, 72}}},
                    [](Net& n) -> Values {
                      Value* wide = n.Relu(n.Dense(n.Input(), 72, 264));
                      Value* narrow = n.Dense(wide, 264, 40);
                      return {n.Dense(n.Binary(Fn::kAdd, n.Dense(narrow, 40, 264), wide), 264, 3)};
                    }});
  ExpectRightOnGpu({"deep", {{{1, 4104}}, {{37, 4104}}, {{300, 4104}}}, [](Net& n) -> Values {
                      return {n.Dense(n.Input(), 4104, 200)};
                    }});
}

TEST_F(Gpu, ConvolvesWholeChunksOfChannels) {
  for (const Net::Sliding& sliding :
       {Net::Sliding{{3, 3}}, {{3, 3}, 2}, {{3, 2}, 3, 2, 0}, {{1, 1}, 2}, {{1, 5}, 1, 1, 4}}) {
    for (const int64_t groups : {1, 2}) {
      ExpectRightOnGpu({"chunks",
                        {{{1, 20, 23, 128}}, {{7, 5, 5, 128}}, {{3, 57, 61, 128}}},
                        [=](Net& n) -> Values {
                          return {n.Bias(n.Conv(n.Input(), 128, 48, sliding, groups))};
                        }});
    }
  }
}

TEST_F(Gpu, ConvolvesLargeImages) {
  for (const Net::Sliding& sliding : {Net::Sliding{{3, 3}}, {{3, 3}, 2}, {{5, 5}}, {{5, 5}, 2}}) {
    ExpectRightOnGpu({"large", {{{2, 3, 371, 403}}}, [=](Net& n) -> Values {
                        Value* x = n.Conv(n.ChannelsLast(n.Input()), 3, 32, {{3, 3}, 2});
                        return {n.Conv(n.Bias(n.Conv(x, 32, 32, sliding, 32)), 32, 5, {{1, 1}})};
                      }});
  }
}

// The sizes are odd, and large enough for the kernel that walks down strips.
TEST_F(Gpu, RunsLargeDepthwiseLayers) {
  for (const int64_t size : {3, 5}) {
    for (const Ints& stride : {Ints{1, 1}, {1, 2}, {2, 1}, {2, 2}}) {
      const int64_t channels = size == 3 ? 272 : 104;
      ExpectRightOnGpu({Format("walk_{}_{}x{}", size, stride[0], stride[1]),
                        {{{3, 70 * stride[0] + 1, 66 * stride[1] + 1, 8}},
                         {{100, 3 * stride[0], 46 * stride[1], 8}}},
                        [=](Net& n) -> Values {
                          Value* x = n.Conv(n.Input(), 8, channels, {{1, 1}});
                          ir::Window window = n.WindowOver(
                              x, {{size, size}, 1, 1, stride[0] > stride[1] ? size : -1});
                          window.stride = stride;
                          for (const int i : {0, 1})
                            window.output[i] = CeilDiv(window.output[i], stride[i]);
                          x = n.Bias(n.Add(ir::Conv{window, channels},
                                           {x, n.Weights({channels, 1, size, size}, 0.3F)}));
                          if (stride[0] == 1)
                            x = n.Binary(Fn::kMul, n.Unary(Fn::kHardSwish, x, 1 / 6.0F, 0.5F), 3);
                          if (stride == Ints{2, 1})
                            x = size == 3 ? n.Relu(x) : n.Unary(Fn::kSwish, x, 1);
                          return {n.Conv(x, channels, 3, {{1, 1}})};
                        }});
    }
  }
}

// Many rows with few channels, some of which do not fill their last vector.
TEST_F(Gpu, RunsThinGemms) {
  ExpectRightOnGpu(
      {"thin", {{{2, 93, 95, 8}}, {{1, 281, 270, 8}}, {{1, 1, 1, 8}}}, [](Net& n) -> Values {
         Value* wide = n.Relu(n.Bias(n.Conv(n.Input(), 8, 40, {{1, 1}})));
         Value* ragged = n.Relu(n.Conv(wide, 40, 13, {{1, 1}}));
         Value* sum = n.Binary(Fn::kAdd, n.Conv(ragged, 13, 40, {{1, 1}}), wide);
         Value* narrow = n.Relu(n.Conv(sum, 40, 8, {{1, 1}}));
         return {n.Conv(sum, 40, 3, {{3, 3}}), n.Conv(narrow, 8, 5, {{2, 3}, 2, 2}),
                 n.Conv(narrow, 8, 67, {{1, 1}}),
                 n.Reduce(ir::Reduce::Kind::kMean, n.Unary(Fn::kAbs, ragged), {1, 2})};
       }});
}

TEST_F(Gpu, ConvolvesPatchesWithFewFilters) {
  for (const int64_t channels : {32, 96}) {
    const int64_t filters = channels == 32 ? 24 : 5;
    ExpectRightOnGpu({"patches",
                      {{{channels == 32 ? 5 : 2, 125, 109, 8}}},
                      [=](Net& n) -> Values {
                        Value* x = n.Relu(n.Conv(n.Input(), 8, channels, {{1, 1}}));
                        if (channels == 96)
                          return {n.Bias(n.Conv(x, 96, filters, {{3, 3}, 1, 1, 0}))};
                        x = n.Binary(Fn::kAdd, n.Conv(x, 32, filters, {{3, 3}}),
                                     n.Slice(x, 3, 8, filters));
                        return {n.Conv(n.Relu(x), filters, 4, {{1, 1}})};
                      }},
                     {kHalf});
  }
}

TEST_F(Gpu, WritesThePartsOfAConcatenationInOneLaunch) {
  const Case test = {"parts", {{{2, 60, 70, 8}}, {{1, 1, 3, 8}}}, [](Net& n) -> Values {
                       Value* small = n.Conv(n.Input(), 8, 24, {{1, 1}});
                       Value* large = n.Conv(n.Upsample(n.Input(), 3), 8, 24, {{1, 1}});
                       Values parts = {n.Upsample(small, 3), n.Relu(large),
                                       n.Binary(Fn::kMul, large, large), n.Slice(large, 3, 8, 16),
                                       n.Upsample(n.Slice(small, 3, 1, 8), 3)};
                       return {n.Conv(n.Concat(parts, 3), 96, 4, {{1, 1}})};
                     }};
  const auto steps = CompiledGraph(BuildGraph(test), ResolveOptions(kFp32)).Steps();
  EXPECT_TRUE(std::ranges::any_of(
      steps, [](const StepInfo& s) { return s.kernel.starts_with("fused 5"); }));
  ExpectRightOnGpu(test);
}

// The image is summed in the gate's own kernel, or in parts. The widest weights stay in global
// memory.
TEST_F(Gpu, ComputesASqueezeExciteGateInOneStep) {
  for (const auto& [channels, hidden] : {std::pair{8, 1}, {42, 11}, {288, 72}, {600, 100}}) {
    const Case test = {
        Format("gate_of_{}", channels),
        {{{3, 5, 7, 8}}, {{2, 41, 37, 8}}, {{1, 1, 1, 8}}},
        [channels = channels, hidden = hidden](Net& n) -> Values {
          Value* x = n.Relu(n.Conv(n.Input(), 8, channels, {{1, 1}}));
          Value* y =
              n.Conv(n.Reduce(ir::Reduce::Kind::kMean, x, {1, 2}), channels, hidden, {{1, 1}});
          y = channels == 42 ? n.Unary(Fn::kSwish, y, 1) : n.Relu(n.Bias(y));
          y = n.Unary(Fn::kHardSigmoid, n.Bias(n.Conv(y, hidden, channels, {{1, 1}})), 0.2F, 0.5F);
          return {n.Conv(n.Binary(Fn::kMul, x, y), channels, 5, {{1, 1}}), y};
        }};
    const auto steps = CompiledGraph(BuildGraph(test), ResolveOptions(kFp32)).Steps();
    EXPECT_TRUE(std::ranges::any_of(
        steps, [](const StepInfo& s) { return s.kernel.starts_with("fused 3"); }));
    ExpectRightOnGpu(test);
  }
}

TEST_F(Gpu, TakesNoAddendThatDiffersBySampleForAGatesBias) {
  for (const Ints& shape : {Ints{2, 1, 1, 4}, Ints{2, 1, 1, 1}}) {
    ExpectRightOnGpu({"gate", {{{2, 5, 7, 8}}}, [&](Net& n) -> Values {
                        Value* y = n.Reduce(ir::Reduce::Kind::kMean, n.Input(), {1, 2});
                        y = n.Binary(Fn::kAdd, n.Conv(y, 8, 4, {{1, 1}}), n.Weights(shape, 1, 1));
                        return {n.Conv(n.Relu(y), 4, 8, {{1, 1}})};
                      }});
  }
}

TEST_F(Gpu, ConvolvesWithComputedFilters) {
  ExpectRightOnGpu(
      {"computed", {{{2, 9, 9, 8}, {1}}}, [](Net& n) -> Values {
         Value* filters = n.Binary(Fn::kMul, n.Weights({6, 8, 3, 3}), n.Slice(n.Input(1), 0, 0, 1));
         return {n.Add(ir::Conv{n.WindowOver(n.Input(), {{3, 3}})}, {n.Input(), filters})};
       }});
}

// Masks of minus a billion and of minus infinity, which may hide whole blocks of keys.
TEST_F(Gpu, AttendsWithAnyHeadsAndMasks) {
  for (const int64_t width : {16, 40, 64, 128, 136}) {
    for (const double masked : {-1e9, -HUGE_VAL}) {
      ExpectRightOnGpu(
          {Format("heads_of_{}", width),
           {{{1, 2, 70, width}}, {{1, 1, 600, width}}, {{24, 3, 75, width}}, {{2, 2, 1, width}}},
           [=](Net& n) -> Values {
             Value* x = n.Input();
             const ir::Dim keys = x->shape[2];
             Value* places = n.Add(ir::Iota{DType::kInt64, keys}, {});
             Value* hidden = n.Binary(Fn::kLess, places, n.Extents({FloorDiv(keys, 2)}));
             Value* mask = n.WithRank(n.Select(hidden, n.Scalar(masked), n.Scalar(0)), 4);
             return {
                 n.Add(ir::Attention{0.3F}, {x, n.Unary(Fn::kSin, x), n.Unary(Fn::kCos, x), mask})};
           }});
    }
  }
}

TEST_F(Gpu, ReducesLongAndShortAxes) {
  ExpectRightOnGpu(
      {"lines", {{{1200, 776}}, {{2, 20001}}, {{40000, 3}}, {{3, 40000}}}, [](Net& n) -> Values {
         Value* x = n.Input();
         // With a tiny epsilon, a row of three nearly equal numbers would be ill-conditioned.
         Values results = {n.Add(ir::LayerNorm{1e-2F}, {x})};
         for (const int axis : {0, 1}) {
           results.push_back(n.Add(ir::Softmax{axis}, {x}));
           results.push_back(n.Add(ir::Scan{ir::Reduce::Kind::kSum, axis}, {x}));
           for (const bool largest : {true, false}) {
             const ir::Node* best = n.AddNode(ir::TopK{axis, 1, largest},
                                              {n.Unary(Fn::kFloor, n.Binary(Fn::kMul, x, 9))});
             results.insert(results.end(), {best->output(0), best->output(1)});
           }
         }
         return results;
       }});
}

TEST_F(Gpu, ComputesEveryFunction) {
  for (const Case& test : GpuFunctionCases()) ExpectRightOnGpu(test, {kFp32, kUnfused});
}

TEST_F(Gpu, ComputesOnIntegersAndRareFunctions) {
  ExpectRightOnGpu(
      {"integers",
       {{{5, 37}}, {{1, 1}}},
       [](Net& n) -> Values {
         Value* positive = n.Binary(Fn::kAdd, n.Unary(Fn::kAbs, n.Input()), 0.5);
         Values results = {n.Unary(Fn::kLog, positive), n.Unary(Fn::kErf, n.Input()),
                           n.Binary(Fn::kPow, positive, n.Input()),
                           n.Binary(Fn::kMod, n.Input(), 0.25)};
         for (const DType type : {DType::kInt64, DType::kInt32, DType::kInt8}) {
           Value* x = n.Cast(n.Binary(Fn::kMul, n.Input(), 100), type);
           for (const Fn fn :
                {Fn::kMul, Fn::kDiv, Fn::kFloorDiv, Fn::kMod, Fn::kMax, Fn::kXor, Fn::kLessEqual})
             results.push_back(n.Cast(n.Binary(fn, x, -7), DType::kFloat32));
           results.push_back(n.Cast(n.Reduce(ir::Reduce::Kind::kSum, x, {1}), DType::kFloat32));
         }
         Value* indices =
             n.Binary(Fn::kMod, n.Cast(n.Binary(Fn::kMul, n.Input(), 99), DType::kInt64), -8);
         for (const int axis : {0, 1, 2})
           results.push_back(n.Gather(n.Weights({8, 9, 12}), indices, axis));
         return results;
       }},
      {kFp32, kUnfused});
}

TEST_F(Gpu, KeepsQuantisedLayersInFp32) {
  const Case test = {"quantised", {{{50, 64}}}, [](Net& n) -> Values {
                       Value* steps = n.Unary(Fn::kRoundEven,
                                              n.Binary(Fn::kMul, n.Dense(n.Input(), 64, 64), 100));
                       return {n.Dense(n.Binary(Fn::kMul, steps, 0.01), 64, 8)};
                     }};
  const auto run = [&](const Options& options) {
    const CompiledGraph compiled(BuildGraph(test), ResolveOptions(options));
    return std::vector<Tensor>(GraphRunner(compiled).Run(RandomInputs(test.requests[0], 1)));
  };
  EXPECT_TRUE(HaveSameBits(run(kFp32), run(kHalf)));
}

TEST_F(Gpu, ChoosesQueriesInFp32) {
  const Case test = {"queries", {{{2000, 32}}}, [](Net& n) -> Values {
                       Value* tokens = n.Dense(n.Relu(n.Dense(n.Input(), 32, 64)), 64, 16);
                       Value* scores = n.Reshape(n.Dense(tokens, 16, 1), {tokens->shape[0]});
                       Value* chosen = n.AddNode(ir::TopK{0, 500}, {scores})->output(1);
                       Value* queries = n.WithRank(n.Gather(tokens, chosen, 0), 4);
                       return {chosen, n.Add(ir::Attention{0.3F}, {queries, queries, queries})};
                     }};
  const auto choice = [&](const Options& options) {
    const CompiledGraph compiled(BuildGraph(test), ResolveOptions(options));
    return GraphRunner(compiled).Run(RandomInputs(test.requests[0], 1))[0];
  };
  EXPECT_TRUE(HaveSameBits({choice(kFp32)}, {choice(kHalf)}));
}

// The chain is longer than one routine may be, and more routines stand side by side than one launch
// takes. A transposed reader cannot have its operand from a register.
TEST_F(Gpu, FusesSmallSteps) {
  const Case test = {
      "fused", {{{6, 6}}, {{1, 1}}, {{300, 300}}}, [](Net& n) -> Values {
        Value* x = n.Cast(n.Binary(Fn::kMul, n.Input(), 100), DType::kInt32);
        Value* chain = x;
        for (int i = 0; i < 100; ++i)
          chain = n.Binary(Fn::kXor, n.Binary(Fn::kMul, chain, 3 + i), x);
        Values results = {n.Binary(Fn::kAdd, chain, n.Transpose(chain, {1, 0}))};
        for (int i = 0; i < 40; ++i) {
          Value* indices =
              n.Binary(Fn::kMod, n.Cast(n.Binary(Fn::kMul, n.Input(), 9 + i), DType::kInt64), -7);
          Value* picked = n.Gather(n.Weights({7}), indices, 0);
          results.push_back(n.Select(n.Binary(Fn::kLess, picked, n.Input()), picked, n.Scalar(i)));
        }
        return results;
      }};
  // Unfused, there are about 400 steps.
  EXPECT_LE(CompiledGraph(BuildGraph(test), ResolveOptions(kFp32)).Steps().size(), 5);
  ExpectRightOnGpu(test, {kFp32});
}

// Coarse values tie often. The lines are short enough to be sorted whole, long enough for the best
// to be selected first, and long enough for every pass of the merge sort.
TEST_F(Gpu, SortsStablyAlongAnyAxis) {
  for (const DType type : {DType::kFloat32, DType::kInt64, DType::kInt32, DType::kInt8}) {
    ExpectRightOnGpu(
        {"sorts",
         {{{3, 1500}}, {{2, 40001}}, {{700, 33}}, {{1, 1}}},
         [=](Net& n) -> Values {
           Value* x = n.Cast(n.Unary(Fn::kRoundEven, n.Binary(Fn::kMul, n.Input(), 50)), type);
           // Zeros of both signs are already there, and this adds infinities and NaN.
           if (type == DType::kFloat32) x = n.Binary(Fn::kDiv, x, n.Unary(Fn::kFloor, n.Input()));
           Values results;
           for (const int axis : {0, 1}) {
             const ir::Dim extent = x->shape[axis];
             for (const ir::Dim& k : {extent, ir::Min(extent, 300), ir::Min(extent, 2)}) {
               for (const bool largest : {true, false}) {
                 const ir::Node* best = n.AddNode(ir::TopK{axis, k, largest}, {x});
                 results.insert(results.end(), {best->output(0), best->output(1)});
               }
             }
           }
           return results;
         }},
        {kFp32});
  }
}

TEST_F(Gpu, ScattersRepeatedIndicesInOrder) {
  using enum ir::Scatter::Combine;
  for (const DType type : {DType::kFloat32, DType::kInt64, DType::kInt32, DType::kInt8}) {
    ExpectRightOnGpu(
        {"scatters",
         {{{40, 5}}, {{1500, 3}}, {{1, 1}}},
         [=](Net& n) -> Values {
           Value* column = n.Reshape(n.Slice(n.Input(), 1, 0, 1), {n.Input()->shape[0]});
           Value* indices = n.Cast(n.Binary(Fn::kMul, column, 100), DType::kInt64);
           indices = n.Binary(Fn::kSub, n.Binary(Fn::kMod, indices, 60), 30);
           Value* updates =
               n.Cast(n.Binary(Fn::kMul, n.Input(), type == DType::kFloat32 ? 1 : 9), type);
           Value* x =
               n.Cast(n.Add(ir::Expand{{30, updates->shape[1]}}, {n.Weights({30, 1}, 9)}), type);
           Values results;
           for (const auto combine : {kAssign, kAdd, kMul, kMax, kMin}) {
             results.push_back(n.Add(ir::Scatter{0, combine}, {x, indices, updates}));
             results.push_back(n.Add(ir::Scatter{1, combine}, {n.Transpose(x, {1, 0}), indices,
                                                               n.Transpose(updates, {1, 0})}));
           }
           return results;
         }},
        {kFp32});
  }
}

TEST_F(Gpu, PoolsRegions) { ExpectRightOnGpu(RegionsCase(), {kFp32}); }

TEST_F(Gpu, RunsNmsAsTheCpuDoes) {
  for (const ir::Nms& nms :
       {ir::Nms{-1, 0.1F, 400, 0.5F, 1, 100, true}, ir::Nms{1, -2, -1, 0.7F, 0.9F, -1, false},
        ir::Nms{0, 5, 10, 0.3F, 1, 0, true}}) {
    ExpectRightOnGpu(
        {"nms",
         {{{2, 700, 4}, {2, 5, 700}}, {{1, 4500, 4}, {1, 2, 4500}}, {{1, 1, 4}, {1, 1, 1}}},
         [=](Net& n) -> Values {
           Value* corner = n.Binary(Fn::kMul, n.Slice(n.Input(0), 2, 0, 2), 4);
           Value* size = n.Unary(Fn::kAbs, n.Slice(n.Input(0), 2, 2, 2));
           Value* boxes = n.Concat({corner, n.Binary(Fn::kAdd, corner, size)}, 2);
           // Coarse scores, so that many tie.
           Value* scores = n.Unary(Fn::kFloor, n.Binary(Fn::kMul, n.Input(1), 16));
           const ir::Node* node = n.AddNode(nms, {boxes, scores});
           return {node->output(0), node->output(1), node->output(2)};
         }},
        {kFp32});
  }
}

}  // namespace
}  // namespace skiff::testing
