// The CPU's int8 kernels, and the tensors that stay int8 between them. All scales are powers of
// two, so the reference kernels make the same sums exactly, and even ties must round alike.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>

#include "api/compiled_graph.h"
#include "backends/cpu/host.h"
#include "harness.h"
#include "ir/quantization.h"
#include "needs.h"

namespace skiff::testing {
namespace {

using Values = std::vector<Value*>;

constexpr float kScale = 1 / 32.0F;

Value* Quantize(Net& n, Value* x, float scale = kScale) {
  return ir::AddQuantize(n, x, 1 / scale, scale);
}

// The weights span all of int8, and their scale keeps the results about as large as the input.
Value* Int8Weights(Net& n, const Ints& shape, int64_t depth) {
  const float scale = 1.0F / std::bit_floor(static_cast<unsigned>(100 * std::sqrt(depth)));
  return n.Binary(Fn::kMul, n.Unary(Fn::kQuantize, n.Weights(shape, 130), 1, 1), scale);
}

Value* WithBias(Net& n, Value* x) {
  return n.Binary(Fn::kAdd, x, Quantize(n, n.Weights({x->shape.back().value()}), 1 / 128.0F));
}

Value* Conv(Net& n, Value* x, int64_t filters, const Net::Sliding& sliding, int64_t groups = 1) {
  Ints shape = {filters, x->shape.back().Typical() / groups};
  shape.insert(shape.end(), sliding.size.begin(), sliding.size.end());
  return WithBias(n, n.Add(ir::Conv{n.WindowOver(x, sliding), groups},
                           {x, Int8Weights(n, shape, Volume(shape) / filters)}));
}

Value* Pointwise(Net& n, Value* x, int64_t filters) { return Conv(n, x, filters, {{1, 1}}); }

Value* MaxPool(Net& n, Value* x, int64_t stride) {
  return n.Add(ir::Pool{ir::Pool::Kind::kMax, n.WindowOver(x, {{3, 3}, stride})}, {x});
}

Value* Stem(Net& n, int64_t filters, const Net::Sliding& sliding = {{3, 3}}) {
  return Quantize(n, n.Relu(Conv(n, n.ChannelsLast(Quantize(n, n.Input())), filters, sliding)));
}

std::vector<std::string> KernelsOf(const Case& test) {
  std::vector<std::string> kernels;
  for (const StepInfo& step : CompiledGraph(BuildGraph(test), ResolveOptions({})).Steps())
    kernels.push_back(step.kernel);
  return kernels;
}

// Checks the results, and how many steps multiply in int8 and how many store it.
void ExpectExact(Case test, int layers, int in_bytes, double tolerance = 0) {
  test.tolerance = tolerance;
  ExpectRightResults(test, {{.threads = 1}, {.threads = 2}});
  const std::vector<std::string> kernels = KernelsOf(test);
  const auto count = [&](std::string_view text) {
    return std::ranges::count_if(
        kernels, [&](const std::string& kernel) { return kernel.find(text) != std::string::npos; });
  };
  SCOPED_TRACE(test.name + ": " + ::testing::PrintToString(kernels));
  EXPECT_EQ(count("int8"), layers);
  EXPECT_EQ(count("to bytes"), in_bytes);
}

class CpuInt8 : public ::testing::Test {
 protected:
  void SetUp() override {
    SKIFF_NEEDS("int8");
    if (std::getenv("SKIFF_ISA") != nullptr && cpu::Kernels().int8.gemm.run == nullptr)
      GTEST_SKIP() << "SKIFF_ISA rules out the int8 kernels";
  }

  const std::vector<std::vector<Ints>> images_ = {{{1, 3, 13, 37}}, {{3, 3, 4, 5}}, {{1, 3, 1, 1}}};
};

TEST_F(CpuInt8, RunsTheQuantizedCasesOfAllDevices) {
  const std::vector<Case> cases = KernelCases();
  for (const auto& [name, layers, in_bytes] :
       {std::tuple{"quantized", 3, 0}, {"quantized_network", 6, 6}, {"quantized_chain", 12, 10}}) {
    const Case& test = *std::ranges::find(cases, name, &Case::name);
    ExpectExact(test, layers, in_bytes, 1e-6);
    EXPECT_EQ(std::ranges::count(KernelsOf(test), "quantize"), 0) << name;
  }
}

TEST_F(CpuInt8, ConvolvesWithAnyWindow) {
  struct Layer {
    int64_t channels;
    int64_t filters;
    Net::Sliding sliding;
    int64_t groups = 1;
  };
  for (const Layer& layer : std::vector<Layer>{{16, 16, {{1, 1}}},
                                               {18, 32, {{1, 1}}},
                                               {100, 133, {{1, 1}}},
                                               {70, 7, {{1, 1}, 2}},
                                               {52, 48, {{1, 1}, 3, 1, 2}},
                                               {24, 24, {{3, 3}}},
                                               {33, 70, {{3, 3}, 2}},
                                               {9, 12, {{1, 5}}},
                                               {20, 4, {{3, 1}, 2, 2}},
                                               {8, 40, {{2, 2}, 3}},
                                               {64, 20, {{3, 3}, 1, 5}},
                                               {64, 144, {{3, 3}}, 2},
                                               {32, 32, {{3, 3}, 2}, 8},
                                               {18, 15, {{1, 1}}, 3},
                                               {12, 24, {{3, 3}}, 12}}) {
    // The layer reads int8 and stores int8, and then reads floats and stores floats.
    ExpectExact({Format("{} to {}", layer.channels, layer.filters), images_,
                 [&](Net& n) -> Values {
                   const auto convolve = [&](Value* x) {
                     return Conv(n, x, layer.filters, layer.sliding, layer.groups);
                   };
                   Value* floats = Stem(n, layer.channels);
                   return {Pointwise(n, Quantize(n, convolve(Stem(n, layer.channels))), 9), floats,
                           convolve(floats)};
                 }},
                5, 2);
  }
}

TEST_F(CpuInt8, LeavesDeep3x3LayersToWinogradOnlyWithoutADotProduct) {
  const Case test = {"deep 3x3", images_,
                     [](Net& n) -> Values { return {Conv(n, Stem(n, 64), 32, {{3, 3}})}; }};
  if (cpu::Kernels().int8.word_terms == 4)
    ExpectExact(test, 2, 1);
  else
    ExpectExact(test, 1, 0, HalfTolerance(BuildGraph(test), 0));
}

TEST_F(CpuInt8, ConvolvesDepthwiseWithAnyWindow) {
  for (const auto& layer : std::vector<std::pair<int64_t, Net::Sliding>>{{16, {{3, 3}}},
                                                                         {32, {{3, 3}, 2}},
                                                                         {8, {{5, 5}}},
                                                                         {42, {{5, 5}, 2}},
                                                                         {100, {{3, 3}}},
                                                                         {70, {{7, 7}}},
                                                                         {64, {{1, 3}}},
                                                                         {24, {{3, 3}, 1, 2}},
                                                                         {20, {{9, 2}, 3}},
                                                                         {5, {{3, 3}, 1, 1, 30}}}) {
    const int64_t channels = layer.first;
    ExpectExact({Format("{} channels", channels), images_,
                 [&](Net& n) -> Values {
                   const auto convolve = [&](Value* x) {
                     return Conv(n, x, channels, layer.second, channels);
                   };
                   Value* floats = Stem(n, channels);
                   return {Pointwise(n, Quantize(n, convolve(Stem(n, channels))), 9), floats,
                           convolve(floats)};
                 }},
                5, 2);
  }
}

TEST_F(CpuInt8, ConvolvesAlongOneAxis) {
  ExpectExact({"one axis",
               {{{2, 50, 12}}, {{1, 1, 12}}},
               [](Net& n) -> Values {
                 Value* x = Quantize(n, Conv(n, Quantize(n, n.Input()), 40, {{3}, 2}));
                 x = Quantize(n, Conv(n, x, 40, {{5}}, 40));
                 return {n.MatMul(x, Int8Weights(n, {40, 70}, 40))};
               }},
              3, 2);
}

// The first request is large enough to run in bands.
TEST_F(CpuInt8, KeepsInt8ThroughResidualsPoolsAndConcats) {
  ExpectExact({"backbone",
               {{{1, 3, 260, 250}}, {{2, 3, 9, 21}}, {{1, 3, 1, 1}}},
               [](Net& n) -> Values {
                 Value* x = MaxPool(n, Stem(n, 32, {{3, 3}, 2}), 1);
                 Value* y = Quantize(n, Conv(n, x, 32, {{3, 3}}, 32), 2 * kScale);
                 x = Quantize(n, n.Relu(n.Binary(Fn::kAdd, Pointwise(n, y, 32), x)));
                 y = n.Unary(Fn::kHardSwish, Conv(n, x, 32, {{3, 3}}, 32), 0.25F, 0.5F);
                 y = MaxPool(n, Quantize(n, n.Binary(Fn::kAdd, y, x)), 2);
                 Value* left = Quantize(n, Pointwise(n, n.Slice(y, 3, 4, 20), 12));
                 Value* joined = n.Concat({left, y, left}, 3);
                 return {Conv(n, n.Upsample(joined, 2), 5, {{1, 1}, 3})};
               }},
              6, 8);
}

TEST_F(CpuInt8, QuantizesTheProducersOfAConcat) {
  ExpectExact({"concat", images_,
               [](Net& n) -> Values {
                 Value* x = Stem(n, 16);
                 Value* pooled = MaxPool(n, n.Relu(Pointwise(n, x, 12)), 1);
                 Value* joined = n.Concat({pooled, x, Pointwise(n, x, 8)}, 3);
                 return {Pointwise(n, ir::AddQuantize(n, joined, 16, 1 / 16.0F, -20, 30), 5)};
               }},
              4, 5);
}

TEST_F(CpuInt8, KeepsInt8ThroughSqueezeAndExcite) {
  ExpectExact({"squeeze and excite",
               {{{2, 3, 8, 16}}, {{1, 3, 1, 1}}, {{3, 3, 32, 4}}},
               [](Net& n) -> Values {
                 Value* x = Stem(n, 72);
                 Value* mean = n.Reduce(ir::Reduce::Kind::kMean, x, {1, 2});
                 Value* gate = n.Unary(Fn::kHardSigmoid, Pointwise(n, Quantize(n, mean), 72), 1, 0);
                 gate = Quantize(n, gate);
                 Value* first = Quantize(n, n.Binary(Fn::kMul, x, gate));
                 Value* second = Quantize(n, n.Binary(Fn::kMul, gate, first), kScale / 2);
                 Value* gated = n.Binary(Fn::kMul, Pointwise(n, second, 72), gate);
                 return {mean, n.Binary(Fn::kAdd, first, second), n.Binary(Fn::kAdd, gated, x)};
               }},
              3, 3);
}

TEST_F(CpuInt8, KeepsFloatsWhereScalesOrReadersDiffer) {
  ExpectExact({"mixed", images_,
               [](Net& n) -> Values {
                 Value* x = Stem(n, 16);
                 Value* joined = n.Concat({Quantize(n, Pointwise(n, x, 8), 2 * kScale),
                                           Quantize(n, Pointwise(n, n.Slice(x, 3, 1, 6), 8))},
                                          3);
                 Value* y = Quantize(n, Pointwise(n, Quantize(n, joined, 4 * kScale), 20));
                 return {joined, Pointwise(n, y, 4), n.Unary(Fn::kAbs, y)};
               }},
              5, 0);
}

TEST_F(CpuInt8, FoldsScalesAndShiftsIntoActivations) {
  ExpectExact({"activations", images_,
               [](Net& n) -> Values {
                 Value* x = Stem(n, 16);
                 Values results;
                 for (const ir::Function& function : {ir::Function{Fn::kClamp, -0.5F, 1},
                                                      {Fn::kHardSwish, 1 / 6.0F, 0.5F},
                                                      {Fn::kSwish, 1.5F},
                                                      {Fn::kGelu},
                                                      {Fn::kTanh}}) {
                   Value* y = n.Apply(function, {Conv(n, x, 16, {{3, 3}}, 16)});
                   results.push_back(n.Binary(Fn::kAdd, n.Binary(Fn::kMul, y, -1.3), 0.7));
                 }
                 Value* y = n.Unary(Fn::kClamp, Pointwise(n, x, 21), -0.5F, 1);
                 y = n.Binary(Fn::kAdd, n.Binary(Fn::kMul, y, -2), 0.25);
                 results.push_back(Pointwise(n, ir::AddQuantize(n, y, 64, 0.25F, -100, 90), 3));
                 return results;
               }},
              8, 2, 2e-6);
}

TEST_F(CpuInt8, FoldsTheConstantsOfEachChannel) {
  ExpectExact({"channel constants", images_,
               [](Net& n) -> Values {
                 Tensor factors(DType::kFloat32, {40});
                 for (int i = 0; i < 40; ++i)
                   factors.data<float>()[i] = std::array{2.0F, -0.5F, 1.0F}[i % 3];
                 const auto code = [&](Value* y) {
                   return WithBias(n, n.Binary(Fn::kMul, y, n.Constant(factors)));
                 };
                 Value* x = Stem(n, 40);
                 Value* y = Conv(n, x, 40, {{3, 3}}, 40);
                 y = Quantize(n, code(n.Unary(Fn::kHardSwish, y, 0.25F, 0.5F)));
                 y = code(n.Binary(Fn::kAdd, Pointwise(n, y, 40), x));
                 y = Quantize(n, code(n.Unary(Fn::kClamp, y, -0.5F, 2)));
                 y = Quantize(n, code(n.Binary(Fn::kAdd, n.Relu(Pointwise(n, y, 40)), x)));
                 Value* gate = Quantize(n, n.Reduce(ir::Reduce::Kind::kSum, y, {1, 2}));
                 return {Pointwise(n, Quantize(n, code(n.Binary(Fn::kMul, y, gate))), 3)};
               }},
              5, 5);
}

TEST_F(CpuInt8, SaturatesResultsBeyondTheRangeOfIntegers) {
  ExpectExact(
      {"saturation", images_,
       [](Net& n) -> Values {
         return {Pointwise(n, ir::AddQuantize(n, Pointwise(n, Stem(n, 16), 70), 0x1p36F, 1), 5)};
       }},
      3, 2);
}

}  // namespace
}  // namespace skiff::testing
