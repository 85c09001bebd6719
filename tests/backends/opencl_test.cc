// The paths of the OpenCL back end that the common cases do not reach.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <thread>

#include "api/compiled_graph.h"
#include "function_cases.h"
#include "harness.h"
#include "needs.h"

namespace skiff::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Values = std::vector<Value*>;

Options Fp32() { return {.device = Device::kOpenCl}; }
Options Half() { return {.device = Device::kOpenCl, .precision = Precision::kHalf}; }

class OpenCl : public ::testing::Test {
  void SetUp() override { SKIFF_NEEDS("opencl"); }
};

CompiledGraph Compile(const Case& test, const Options& options = Fp32()) {
  return {BuildGraph(test), ResolveOptions(options)};
}

void ExpectAllRightOnDevice(const Case& test,
                            const std::vector<Options>& settings = {Fp32(), Half()}) {
  for (const StepInfo& step : Compile(test).Steps())
    EXPECT_EQ(step.device, "opencl") << step.kernel;
  ExpectRightResults(test, settings);
}

Case TwoLayers() {
  return {"layers", {{{1, 20, 20, 8}}}, [](Net& n) -> Values {
            return {n.Conv(n.Relu(n.Conv(n.Input(), 8, 32, {{3, 3}})), 32, 4, {{1, 1}})};
          }};
}

TEST_F(OpenCl, RunsRandomGraphs) {
  for (uint32_t seed = 100; seed < 160; ++seed)
    ExpectRightResults(RandomCase(seed), {Fp32(), {.device = Device::kOpenCl, .optimize = false}});
}

// From one row, which takes split-K, to more tiles than any device holds.
TEST_F(OpenCl, RunsGemmsWithEverySplitK) {
  ExpectAllRightOnDevice({"deep",
                          {{{1, 1028}}, {{6, 1028}}, {{13, 1028}}, {{30, 1028}}, {{120, 1028}}},
                          [](Net& n) -> Values { return {n.Dense(n.Input(), 1028, 70)}; }});
  ExpectAllRightOnDevice({"tall", {{{20001, 12}}}, [](Net& n) -> Values {
                            return {n.Dense(n.Dense(n.Input(), 12, 68), 68, 3)};
                          }});
}

TEST_F(OpenCl, ConvolvesWithComputedFiltersInGroups) {
  ExpectAllRightOnDevice(
      {"computed", {{{2, 9, 9, 6}, {1}}}, [](Net& n) -> Values {
         Value* filters =
             n.Binary(Fn::kMul, n.Weights({10, 3, 3, 2}), n.Slice(n.Input(1), 0, 0, 1));
         return {n.Add(ir::Conv{n.WindowOver(n.Input(), {{3, 2}}), 2}, {n.Input(), filters})};
       }});
}

TEST_F(OpenCl, TakesEpilogueOperandsOfAnyStrides) {
  ExpectAllRightOnDevice({"strides", {{{2, 5, 5, 8}}}, [](Net& n) -> Values {
                            Value* y = n.Conv(n.Input(), 8, 8, {{3, 3}});
                            y = n.Binary(Fn::kSub, n.Transpose(n.Input(), {0, 2, 1, 3}), y);
                            return {n.Binary(Fn::kMul, y, n.Slice(n.Input(), 3, 1, 1))};
                          }});
}

TEST_F(OpenCl, ReducesLongAndShortAxes) {
  ExpectAllRightOnDevice(
      {"lines", {{{120, 776}}, {{2, 20001}}, {{40000, 3}}}, [](Net& n) -> Values {
         Value* x = n.Input();
         // With a tiny epsilon, a row of three nearly equal numbers would be ill-conditioned.
         Values results = {n.Add(ir::LayerNorm{1e-2F}, {x})};
         for (const int axis : {0, 1}) {
           Value* coarse = n.Unary(Fn::kFloor, n.Binary(Fn::kMul, x, 9));
           results.insert(results.end(),
                          {n.Add(ir::Softmax{axis}, {x}),
                           n.Reduce(ir::Reduce::Kind::kMean, n.Unary(Fn::kAbs, x), {axis}),
                           n.AddNode(ir::TopK{axis, 1, axis == 0}, {coarse})->output(1)});
         }
         return results;
       }});
}

TEST_F(OpenCl, ComputesEveryFunction) {
  for (const Case& test : GpuFunctionCases()) ExpectAllRightOnDevice(test, {Fp32()});
}

TEST_F(OpenCl, ComputesOnIntegersAndRareFunctions) {
  ExpectAllRightOnDevice(
      {"integers",
       {{{4, 9}}},
       [](Net& n) -> Values {
         Value* x = n.Input();
         Value* size = n.Unary(Fn::kExp, x);
         Value* places = n.Add(ir::Iota{DType::kInt64, x->shape[1]}, {});
         Values results = {
             n.Unary(Fn::kLog, size), n.Binary(Fn::kPow, size, x),
             n.Select(n.Binary(Fn::kLess, x, 0.0), n.Unary(Fn::kSin, x), n.Unary(Fn::kCos, x)),
             n.Binary(Fn::kSub, places, n.Extents({x->shape[0]}))};
         for (const Fn fn : {Fn::kDiv, Fn::kFloorDiv, Fn::kMod, Fn::kMin, Fn::kEqual}) {
           results.push_back(n.Binary(fn, x, -0.25));
           for (const DType type : {DType::kInt64, DType::kInt32, DType::kUInt8})
             results.push_back(n.Binary(fn, n.Cast(n.Binary(Fn::kMul, x, 200), type), 7));
         }
         Value* indices = n.Binary(Fn::kMod, n.Cast(n.Binary(Fn::kMul, x, 9), DType::kInt32), -3);
         for (const int axis : {0, 1})
           results.push_back(n.Gather(n.Weights({3, 5}), indices, axis));
         return results;
       }},
      {Fp32()});
}

TEST_F(OpenCl, ReportsBadDataAndGoesOn) {
  const CompiledGraph compiled =
      Compile({"lookup", {{{2}}}, [](Net& n) -> Values {
                 Value* index = n.Cast(n.Input(), DType::kInt64);
                 return {n.Gather(n.Weights({5, 3}), index, 0), n.Binary(Fn::kDiv, index, index)};
               }});
  GraphRunner runner(compiled);
  const auto run = [&](float index) {
    const std::array indices = {1.0F, index};
    return std::vector(runner.Run(std::array{Tensor::Borrow({2}, indices.data())}));
  };
  const std::vector<Tensor> first = run(-5);
  EXPECT_THAT([&] { run(5); },
              ThrowsMessage<Error>(HasSubstr("lookup: the index 5 is out of range")));
  EXPECT_THAT([&] { run(-0x1p40F); }, ThrowsMessage<Error>(HasSubstr("index -1099511627776 ")));
  EXPECT_THAT([&] { run(0); }, ThrowsMessage<Error>(HasSubstr("divided by zero")));
  EXPECT_TRUE(HaveSameBits(first, run(-5)));
}

TEST_F(OpenCl, StoresHalvesThatSaturate) {
  const Case test = {"large", {{{1, 8}}}, [](Net& n) -> Values {
                       Value* sums = n.Relu(n.MatMul(n.Input(), n.Weights({8, 8}, 0, 100)));
                       return {n.MatMul(sums, n.Weights({8, 1}, 0, 0.125F))};
                     }};
  const std::vector<float> input(8, 1000);
  const auto run = [&](const Options& options) {
    const CompiledGraph compiled = Compile(test, options);
    return *GraphRunner(compiled)
                .Run(std::array{Tensor::Borrow({1, 8}, input.data())})[0]
                .data<float>();
  };
  EXPECT_EQ(run(Fp32()), 800000);
  EXPECT_EQ(run(Half()), 65504);
}

TEST_F(OpenCl, NeedsMemoryForTheLargestShapeAlone) {
  const CompiledGraph compiled = Compile(TwoLayers());
  GraphRunner runner(compiled);
  const std::vector<Tensor> largest = RandomInputs({{1, 40, 40, 8}}, 1);
  const std::vector<Tensor> first = runner.Run(largest);
  const size_t needed = runner.ReleaseMemory();
  EXPECT_GT(needed, 40 * 40 * 32 * sizeof(float));
  for (int64_t side = 1; side < 40; ++side)
    runner.Run(RandomInputs({{1, side, 40 - side / 2, 8}}, 1));
  EXPECT_TRUE(HaveSameBits(first, runner.Run(largest)));
  EXPECT_LE(runner.ReleaseMemory(), needed + needed / 4);
}

TEST_F(OpenCl, RefusesARequestBeyondItsMemoryAndGoesOn) {
  const CompiledGraph compiled = Compile({"outer", {{{3, 1}, {1, 3}}}, [](Net& n) -> Values {
                                            return {n.MatMul(n.Input(0), n.Input(1))};
                                          }});
  GraphRunner runner(compiled);
  const std::vector<Tensor> small = RandomInputs({{3, 1}, {1, 3}}, 1);
  const std::vector<Tensor> first = runner.Run(small);
  EXPECT_THAT([&] { runner.Run(RandomInputs({{40000, 1}, {1, 40000}}, 1)); },
              ThrowsMessage<Error>(HasSubstr("too many for the OpenCL device")));
  EXPECT_TRUE(HaveSameBits(first, runner.Run(small)));
}

TEST_F(OpenCl, ServesManyThreadsFromOneModel) {
  const CompiledGraph compiled = Compile(TwoLayers());
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int64_t thread = 0; thread < 4; ++thread) {
    const std::vector<Tensor> input = RandomInputs({{1, 9 + thread, 20, 8}}, thread);
    threads.emplace_back([&, input, expected = GraphRunner(compiled).Run(input)] {
      GraphRunner runner(compiled);
      for (int run = 0; run < 20; ++run) EXPECT_TRUE(HaveSameBits(expected, runner.Run(input)));
    });
  }
}

TEST_F(OpenCl, RefusesToRunInAForkedChild) {
  const CompiledGraph compiled = Compile(TwoLayers());
  const pid_t child = fork();
  if (child == 0) {
    const auto refuses = ::testing::Matches(ThrowsMessage<Error>(HasSubstr("after a fork")));
    _exit(refuses([&] { return GraphRunner(compiled).ReleaseMemory(); }) ? 0 : 1);
  }
  int status = 1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

// Coarse values tie often, and dividing them adds infinities and NaN.
TEST_F(OpenCl, FindsTheBestFewAlongAnyAxis) {
  const Case test = {"top_k", {{{9, 700}}, {{40, 33}}}, [](Net& n) -> Values {
                       Value* x = n.Unary(Fn::kRoundEven, n.Binary(Fn::kMul, n.Input(), 20));
                       x = n.Binary(Fn::kDiv, x, n.Unary(Fn::kFloor, n.Input()));
                       Values results;
                       for (const int axis : {0, 1}) {
                         for (const bool largest : {true, false}) {
                           const ir::Node* best =
                               n.AddNode(ir::TopK{axis, 9 + 24 * axis, largest}, {x});
                           results.insert(results.end(), {best->output(0), best->output(1)});
                         }
                       }
                       return results;
                     }};
  ExpectAllRightOnDevice(test, {Fp32()});
}

}  // namespace
}  // namespace skiff::testing
