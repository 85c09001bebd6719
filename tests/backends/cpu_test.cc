// What the CPU back end promises beyond right results.
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <numeric>

#include "api/compiled_graph.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/host.h"
#include "base/cores.h"
#include "base/thread_pool.h"
#include "harness.h"
#include "needs.h"
#include "passes/passes.h"
#include "regions_case.h"
#include "runtime/arena_plan.h"

namespace skiff::testing {
namespace {

using Values = std::vector<Value*>;

// With any number of threads, even more than this machine would be given.
std::vector<Tensor> RunOnThreads(const Case& test, const std::vector<Tensor>& inputs, int threads) {
  ir::Graph graph = BuildGraph(test);
  passes::RunPasses(graph, true);
  return RunOn(*cpu::MakeBackend(threads, Precision::kFp32), graph, inputs);
}

TEST(Cpu, GivesTheSameBitsOnAnyNumberOfThreads) {
  for (const Case& test : KernelCases()) {
    const std::vector<Tensor> inputs = RandomInputs(test.requests[0], 1);
    const std::vector<Tensor> alone = RunOnThreads(test, inputs, 1);
    for (int threads : {3, 16})
      EXPECT_TRUE(HaveSameBits(alone, RunOnThreads(test, inputs, threads)))
          << test.name << " on " << threads;
  }
}

TEST(Cpu, RunsLargeImagesInBands) {
  const Case test = KernelCases().back();
  const CompiledGraph graph(BuildGraph(test), ResolveOptions({.threads = 1}));
  std::vector<StepProfile> profile;
  GraphRunner(graph).Run(RandomInputs(test.requests[0], 1), &profile);
  EXPECT_GE(std::ranges::count_if(
                profile, [](const StepProfile& step) { return step.step.kernel.starts_with("|"); }),
            4);
}

TEST(Cpu, ReportsTheFirstBadIndexOfASharedGather) {
  const Case test = {"gather", {{{4000}}}, [](Net& n) -> Values {
                       return {n.Gather(n.Weights({9, 64}), n.Cast(n.Input(), DType::kInt64), 0)};
                     }};
  std::vector<float> indices(4000, 3);
  indices[1500] = 77;
  indices[3900] = 88;
  try {
    RunOnThreads(test, {Tensor::Borrow({4000}, indices.data())}, 4);
    ADD_FAILURE() << "the run did not fail";
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find("77"), std::string::npos) << error.what();
  }
}

TEST(Cpu, InvertsAMatrixOfSeveralStrips) {
  constexpr int64_t kSide = 75;
  const Case test = {"inverse", {{{kSide, kSide}}}, [](Net& n) -> Values {
                       Value* x = n.Cast(n.Input(), DType::kFloat64);
                       return {n.MatMul(x, n.Add(ir::Inverse{}, {x}))};
                     }};
  const Tensor product = RunOnThreads(test, RandomInputs(test.requests[0], 1), 1)[0];
  for (int64_t i = 0; i < product.size(); ++i)
    ASSERT_NEAR(product.data<double>()[i], i % (kSide + 1) == 0 ? 1 : 0, 1e-10) << i;
}

TEST(Cpu, PoolsRegions) { ExpectRightResults(RegionsCase(), {{}, {.threads = 1}}); }

TEST(Cpu, WeightsOfNanAreNotTakenForInt8) {
  const Case test = {"nan", {{{2, 16}}}, [](Net& n) -> Values {
                       Value* x = n.Unary(Fn::kQuantize, n.Input(), 1, 1);
                       return {n.MatMul(x, n.Unary(Fn::kSqrt, n.Weights({16, 3}, 1, -2)))};
                     }};
  const Tensor result = RunOnThreads(test, RandomInputs(test.requests[0], 1), 1)[0];
  EXPECT_TRUE(std::all_of(result.data<float>(), result.data<float>() + result.size(),
                          [](float x) { return std::isnan(x); }));
}

TEST(Cpu, FusesGathersAndTheirWeightedSumIntoOneLookup) {
  // The inputs, which lie within 1 of zero, become indices within `reach` of it.
  const auto reaching = [](double reach) {
    return Case{"lookup",
                {{{7, 37}, {3, 1000}}, {{9, 1}, {1, 1}}, {{7, 4}, {0, 5}}},
                [=](Net& n) -> Values {
                  Value* x = n.Unary(Fn::kClamp, n.Input(1), -1, 1);
                  const auto term = [&](Value* table, double factor, Value* weights) {
                    Value* indices = n.Cast(n.Binary(Fn::kMul, x, factor), DType::kInt64);
                    return n.Binary(Fn::kMul, n.Gather(table, indices, 0), n.Unsqueeze(weights, 2));
                  };
                  Value* sum = term(n.Input(), reach, x);
                  sum = n.Binary(Fn::kAdd, sum, term(n.Input(), -reach, n.Relu(x)));
                  sum = n.Binary(Fn::kAdd, sum,
                                 term(n.Input(), 3, n.Reduce(ir::Reduce::Kind::kSum, x, {1})));
                  return {n.Relu(n.Binary(Fn::kAdd, sum, term(n.Relu(n.Input()), 2, x)))};
                }};
  };
  const Case good = reaching(6.9);
  const std::vector<StepInfo> steps = CompiledGraph(BuildGraph(good), ResolveOptions({})).Steps();
  EXPECT_EQ(std::ranges::count(steps, "lookup +add +add +add +clamp", &StepInfo::kernel), 1);
  EXPECT_EQ(std::ranges::count(steps, "gather", &StepInfo::kernel), 0);
  for (const std::vector<Ints>& shapes : good.requests) {
    const std::vector<Tensor> inputs = RandomInputs(shapes, 1);
    EXPECT_LT(
        RelativeError(Interpret(BuildGraph(good), inputs)[0], RunOnThreads(good, inputs, 3)[0]),
        1e-6);
  }
  EXPECT_THROW(RunOnThreads(reaching(9), RandomInputs(good.requests[0], 1), 3), Error);
}

TEST(Cpu, FunctionsTakeExtremeValues) {
  const std::vector<float> values = {0,   1e-20F, -1e-3F, 0.5F, -2.5F, 20,     -20,      80,
                                     -80, 88.6F,  100,    -200, 3e38F, -3e38F, INFINITY, NAN};
  const std::vector<Tensor> inputs = {Tensor::Borrow({std::ssize(values)}, values.data())};
  for (Fn fn : {Fn::kExp, Fn::kSigmoid, Fn::kTanh, Fn::kSwish, Fn::kGelu, Fn::kGeluTanh, Fn::kClamp,
                Fn::kRoundEven}) {
    const Case test{"function", {{inputs[0].shape()}}, [&](Net& n) -> Values {
                      return {n.Unary(fn, n.Input(), 1, 6)};
                    }};
    const Tensor expected = Interpret(BuildGraph(test), inputs)[0];
    const Tensor actual = RunOnThreads(test, inputs, 1)[0];
    for (size_t i = 0; i < values.size(); ++i) {
      const float want = expected.data<float>()[i];
      const float got = actual.data<float>()[i];
      const float floor = fn == Fn::kGelu || fn == Fn::kGeluTanh ? 2e-7F : 1e-30F;
      EXPECT_TRUE(want == got || (std::isnan(want) && std::isnan(got)) ||
                  std::abs(want - got) <= 1e-6F * std::abs(want) + floor)
          << NameOf(fn) << " of " << values[i] << " is " << got << ", not " << want;
    }
  }
}

TEST(Cpu, ScaledGemmsTakeRowsOfAnySizeEachOnItsOwn) {
  constexpr int64_t kWidth = 128;
  const std::vector<float> sizes = {1, 0, 1e-28F, 1e30F, NAN, 1e-3F};
  const Case test{"dense", {{{std::ssize(sizes), kWidth}}}, [](Net& n) -> Values {
                    return {n.MatMul(n.Input(), n.Weights({kWidth, kWidth}))};
                  }};
  std::vector<Tensor> inputs = RandomInputs(test.requests[0], 1);
  for (int64_t i = 0; i < inputs[0].size(); ++i) inputs[0].data<float>()[i] *= sizes[i / kWidth];
  const Tensor expected = Interpret(BuildGraph(test), inputs)[0];
  for (const auto& [precision, tolerance] :
       {std::pair{Precision::kFp32, 2e-6F}, {Precision::kHalf, 5e-4F}}) {
    const Tensor actual = RunOn(*cpu::MakeBackend(1, precision), BuildGraph(test), inputs)[0];
    for (int64_t i = 0; i < actual.size(); ++i) {
      const float size = sizes[i / kWidth];
      const float error = std::abs(actual.data<float>()[i] - expected.data<float>()[i]);
      // A sum of 128 products reaches about 20.
      ASSERT_TRUE(std::isnan(size) ? std::isnan(actual.data<float>()[i])
                                   : error <= tolerance * 20 * size)
          << "a row of size " << size;
    }
  }
}

TEST(Cpu, WeightsThatOnlyPickElementsGiveThemExactly) {
  constexpr int64_t kWidth = 128;
  const Case test{
      "identity", {{{4, kWidth}}}, [](Net& n) -> Values {
        Value* index = n.Add(ir::Iota{DType::kFloat32, kWidth}, {});
        return {n.MatMul(n.Input(), n.Cast(n.Binary(Fn::kEqual, index, n.Unsqueeze(index, 1)),
                                           DType::kFloat32))};
      }};
  const std::vector<Tensor> inputs = RandomInputs(test.requests[0], 1);
  EXPECT_TRUE(HaveSameBits(inputs, RunOnThreads(test, inputs, 1)));
}

TEST(Cpu, SortsLongLinesStablyWithNanAsTheLargest) {
  constexpr int64_t kCount = 3000;
  const std::vector<float> odd = {NAN, -NAN, 0.0F, -0.0F, INFINITY, -INFINITY, 1, -1e-30F};
  std::vector<Tensor> inputs = RandomInputs({{kCount}}, 1);
  float* x = inputs[0].data<float>();
  for (int64_t i = 0; i < kCount; i += 3) x[i] = odd[i % odd.size()];
  const auto is_above = [](float a, float b) { return a > b || (std::isnan(a) && !std::isnan(b)); };
  for (const bool largest : {false, true}) {
    const Case test{
        "sort", {{{kCount}}}, [&](Net& n) -> Values {
          return {n.AddNode(ir::TopK{0, kCount, largest}, {n.Input()})->outputs[1].get()};
        }};
    Ints expected(kCount);
    std::iota(expected.begin(), expected.end(), 0);
    std::ranges::stable_sort(expected, [&](int64_t i, int64_t j) {
      return largest ? is_above(x[i], x[j]) : is_above(x[j], x[i]);
    });
    const Tensor order = RunOnThreads(test, inputs, 1)[0];
    EXPECT_EQ(Ints(order.data<int64_t>(), order.data<int64_t>() + kCount), expected);
  }
}

TEST(Cpu, LeavesTheCallersFloatModeAlone) {
  const Case test = KernelCases().front();
  RunOnThreads(test, RandomInputs(test.requests[0], 1), 2);
  const volatile float tiny = 1e-38F;
  EXPECT_GT(tiny / 16, 0);
}

TEST(ThreadPool, RunsEachPartOnce) {
  ThreadPool pool(5);
  for (int64_t parts = 0; parts < 300; ++parts) {
    std::vector<std::atomic<int>> runs(parts);
    pool.Run(parts, [&](int64_t part, int) { ++runs[part]; });
    ASSERT_TRUE(
        std::ranges::all_of(runs, [](const std::atomic<int>& count) { return count == 1; }));
  }
}

TEST(ArenaPlan, NeverOverlapsBlocksThatLiveTogether) {
  std::mt19937 random(1);
  // Long lives leave hundreds of gaps. Side by side, the blocks would take 7,500,000.
  for (const auto& [longest_life, most_bytes] : {std::pair{9, 100'000}, {1500, 4'000'000}}) {
    std::vector<runtime::ArenaBlock> blocks(3000);
    for (runtime::ArenaBlock& block : blocks) {
      const int first = static_cast<int>(random() % 2000);
      block = {static_cast<int64_t>(1 + random() % 5000), first,
               first + static_cast<int>(random() % longest_life)};
    }
    const int64_t size = PlanArena(blocks, 64);
    EXPECT_LT(size, most_bytes);
    for (const auto& a : blocks) {
      ASSERT_TRUE(a.offset % 64 == 0 && a.offset + a.bytes <= size);
      ASSERT_TRUE(std::ranges::none_of(blocks, [&](const auto& b) {
        const bool together =
            &a != &b && a.first_step <= b.last_step && b.first_step <= a.last_step;
        return together && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
      }));
    }
  }
}

// A plan that was quadratic in the live blocks, or in the gaps between them, would take minutes.
TEST(ArenaPlan, TakesManyLiveBlocksAndGaps) {
  constexpr int kCount = 100'000;
  std::vector<runtime::ArenaBlock> blocks;
  for (int i = 0; i < kCount; ++i)
    blocks.insert(blocks.end(), {{64, 0, 0}, {64, 0, 1}, {128, 1, 1}, {64, 1, 1}});
  EXPECT_EQ(PlanArena(blocks, 64), kCount * 256);
}

TEST(Cores, TakeTheTightestQuotaOfTheGroupAndItsAncestors) {
  const std::filesystem::path root =
      std::filesystem::path(::testing::TempDir()) / Format("skiff-cores-{}", getpid());
  const auto write = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
    return root / name;
  };
  write("pod/cpu.max", "350000 100000\n");
  write("pod/app/cpu.max", "max 100000\n");
  write("cpu/old/cpu.cfs_quota_us", "50000\n");
  write("cpu/old/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(QuotaInCores(write("v2", "0::/pod/app\n"), root), 3);
  EXPECT_EQ(QuotaInCores(write("v1", "5:cpuset:/pod\n4:cpu,cpuacct:/old\n"), root), 1);
  EXPECT_EQ(QuotaInCores(write("none", "0::/\n"), root), std::nullopt);
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace skiff::testing
