// How the CPU back end shares layers among threads, and stores the tensors between them.
#include <gtest/gtest.h>

#include <algorithm>

#include "api/compiled_graph.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/host.h"
#include "harness.h"
#include "passes/passes.h"

namespace skiff::testing {
namespace {

using Values = std::vector<Value*>;

std::vector<Tensor> RunWith(const Case& test, const std::vector<Tensor>& inputs, int threads,
                            Precision precision) {
  ir::Graph graph = BuildGraph(test);
  passes::RunPasses(graph, true);
  return RunOn(*cpu::MakeBackend(threads, precision), graph, inputs);
}

int64_t StepsInBf16(const Case& test) {
  return std::ranges::count_if(
      CompiledGraph(BuildGraph(test), ResolveOptions({.precision = Precision::kBf16})).Steps(),
      [](const StepInfo& step) { return step.kernel.find("to bf16") != std::string::npos; });
}

// Each kind of kernel that takes bf16 lies between two layers.
Case Blocks() {
  return {"blocks", {{{2, 9, 35, 64}}, {{1, 3, 2, 64}}}, [](Net& n) -> Values {
            const auto pointwise = [&](Value* x, int64_t filters) {
              return n.Bias(n.Conv(x, x->shape.back().value(), filters, {{1, 1}}));
            };
            Value* x = n.Relu(n.Bias(n.Conv(n.Input(), 64, 96, {{1, 1}})));
            Value* y = n.Unary(Fn::kSwish, pointwise(x, 74), 1);
            y = n.Relu(n.Conv(y, 74, 74, {{5, 5}}, 74));
            Value* gate = n.Unary(Fn::kSigmoid, n.Reduce(ir::Reduce::Kind::kMean, y, {1, 2}));
            x = n.Relu(n.Binary(Fn::kAdd, pointwise(n.Binary(Fn::kMul, y, gate), 96), x));
            x = n.Binary(Fn::kAdd, n.Unary(Fn::kGelu, pointwise(x, 96)), x);
            y = n.Concat(
                {n.Relu(n.Conv(x, 96, 64, {{3, 3}, 2})), n.Relu(n.Conv(x, 96, 70, {{1, 1}, 2}))},
                3);
            y = n.Add(ir::Pool{.window = n.WindowOver(y, {{3, 3}})}, {y});
            return {pointwise(n.Upsample(n.Relu(pointwise(y, 64)), 2), 128)};
          }};
}

class Sharing : public ::testing::TestWithParam<Precision> {};

TEST_P(Sharing, GivesTheSameBitsOnAnyNumberOfThreads) {
  // Many threads take Winograd's convolution in stages. The deep layer's result overwrites its
  // residual before all the blocks of its depth are done.
  const Case deep{"deep", {{{1, 24, 24, 128}}}, [](Net& n) -> Values {
                    Value* x = n.Relu(n.Conv(n.Input(), 128, 128, {{3, 3}}));
                    x = n.Binary(Fn::kAdd, n.Conv(n.Input(), 128, 128, {{3, 3}}), x);
                    Value* wide = n.Relu(n.Conv(n.Slice(n.Input(), 3, 0, 8), 8, 1100, {{1, 1}}));
                    x = n.Relu(n.Binary(Fn::kAdd, n.Conv(wide, 1100, 128, {{1, 1}}), x));
                    return {x, n.Conv(n.Slice(x, 3, 0, 64), 64, 32, {{7, 7}})};
                  }};
  for (const Case& test : {Blocks(), deep}) {
    std::vector<Tensor> inputs = RandomInputs(test.requests[0], 1);
    const std::vector<Tensor> alone = RunWith(test, inputs, 1, GetParam());
    for (int threads : {2, 16})
      EXPECT_TRUE(HaveSameBits(alone, RunWith(test, inputs, threads, GetParam())))
          << test.name << " on " << threads;
  }
  ExpectRightResults(Blocks(), {{.precision = GetParam()}});
}

INSTANTIATE_TEST_SUITE_P(Cpu, Sharing,
                         ::testing::Values(Precision::kFp32, Precision::kHalf, Precision::kBf16));

TEST(Cpu, StoresBf16OnlyBesideLayersThatRoundToIt) {
  if (cpu::Kernels().bf16.widen != nullptr) {
    EXPECT_GE(StepsInBf16(Blocks()), 8);
  } else {
    EXPECT_EQ(StepsInBf16(Blocks()), 0);
  }
  EXPECT_EQ(StepsInBf16({"depthwise",
                         {{{1, 9, 9, 64}}},
                         [](Net& n) -> Values {
                           Value* x = n.Relu(n.Conv(n.Input(), 64, 64, {{3, 3}}, 64));
                           return {n.Conv(x, 64, 64, {{3, 3}}, 64),
                                   n.Conv(n.Input(), 64, 64, {{1, 1}})};
                         }}),
            0);
}

}  // namespace
}  // namespace skiff::testing
