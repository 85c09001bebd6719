// An output of a layer depends only on its own terms, on every device and in every precision.
// Seeded inputs and weights of awkward kinds are held against the reference kernels, which sum in
// float64.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "api/compiled_graph.h"
#include "backends/cpu/backend.h"
#include "harness.h"
#include "needs.h"
#include "passes/passes.h"
#include "reference/kernels.h"

namespace skiff::testing {
namespace {

using Random = std::mt19937;

// An output may be off by this share of the sum of its terms' magnitudes.
constexpr double kFp32Bound = 1e-5;
constexpr double kHalfBound = 5e-3;
constexpr double kBf16Bound = 8e-3;  // Two roundings of 2^-8.

struct Layer {
  const char* name;
  Ints input;
  int64_t filters;
  Net::Sliding sliding;  // A MatMul has no window.
  int64_t groups = 1;

  int64_t channels() const { return input.back(); }
  Ints WeightShape() const {
    Ints shape = {filters, channels() / groups};
    shape.insert(shape.end(), sliding.size.begin(), sliding.size.end());
    return shape;
  }
};

// The sizes reach each way of multiplying that a back end has.
const std::vector<Layer>& Layers() {
  static const std::vector<Layer> layers = {
      {"matmul", {37, 128}, 112},
      {"deep_matmul", {15, 1100}, 100},
      {"narrow_matmul", {20, 34}, 7},
      {"pointwise", {1, 5, 7, 97}, 96, {{1, 1}}},
      {"conv3", {1, 14, 18, 32}, 48, {{3, 3}}},
      {"conv3_wide", {1, 6, 6, 96}, 96, {{3, 3}}},
      {"conv3_dilated", {1, 15, 17, 24}, 16, {{3, 3}, 1, 2}},
      {"conv3_overpadded", {2, 8, 8, 24}, 32, {{3, 3}, 1, 1, 4}},
      {"conv3_strided", {1, 9, 9, 16}, 96, {{3, 3}, 2}},
      {"conv5", {1, 16, 16, 16}, 16, {{5, 5}}},
      {"conv7", {1, 16, 20, 16}, 16, {{7, 7}, 1, 1, 0}},
      {"stem", {1, 12, 13, 3}, 16, {{3, 3}}},
      {"stem_wide", {1, 13, 18, 3}, 48, {{7, 7}, 2}},
      {"stem_strided", {1, 12, 13, 3}, 16, {{3, 3}, 2}},
      {"grouped", {1, 9, 10, 24}, 16, {{3, 3}}, 8},
      {"grouped_pointwise", {1, 6, 7, 20}, 4, {{1, 1}}, 4},
      {"depthwise", {1, 9, 10, 20}, 20, {{3, 3}}, 20}};
  return layers;
}

// An element of the input is known by its cell and channel, and a weight by its filter and channel.
struct Place {
  int64_t row;
  int64_t channel;
};
using Filler = std::function<float(Place)>;

struct Scenario {
  std::string name;
  Filler input;
  Filler weight;
  bool is_exact = false;      // Whether fp32 must give the very sum.
  bool exceeds_fp16 = false;  // A device that stores fp16 saturates such values.
};

std::vector<Scenario> Scenarios(const Layer& layer, Random& random) {
  const auto one_in = [&random](uint32_t n) { return random() % n == 0; };
  // Magnitudes keep clear of fp16's subnormal range.
  const Filler real = [&random, one_in](Place) {
    return std::uniform_real_distribution<float>(0.01F, 1)(random) * (one_in(2) ? 1 : -1);
  };
  const auto whole = [&random](int low, int high) -> Filler {
    return [&random, low, high](Place) { return std::uniform_int_distribution(low, high)(random); };
  };
  const auto with_zeros = [=](const Filler& filler, uint32_t n) -> Filler {
    return [=](Place at) { return one_in(n) ? 0 : filler(at); };
  };
  const int64_t cells = Volume(layer.input) / layer.channels();
  const int64_t width = layer.input.end()[-2];
  const int64_t cell = random() % cells;
  const int64_t channel = random() % (layer.channels() / layer.groups);
  const auto in_hole = [=](Place at) { return at.row % width <= width / 2; };
  const Filler one_hot = [=](Place at) { return at.channel == at.row / 5 * 7 % layer.channels(); };

  std::vector<Scenario> scenarios = {
      {"a mask", [=](Place at) { return in_hole(at) ? 0 : real(at); }, real},
      {"a count of a mask", [=](Place at) { return in_hole(at) ? 0 : 1; }, whole(1, 1), true},
      {"counts", whole(0, 9), whole(-3, 3), true},
      {"one-hot rows", one_hot, real, layer.sliding.size.empty()},
      {"one-hot rows and a table of ids", one_hot, whole(0, 1 << 22), layer.sliding.size.empty(),
       true},
      {"one-hot rows and zero weights", one_hot, with_zeros(real, 3)},
      {"sparse rows", [=](Place at) { return one_in(30) ? real(at) : 0; }, with_zeros(real, 4)}};
  for (const float value : {NAN, INFINITY, -9999.0F, -3e38F}) {
    // Sums of the largest value must not overflow, or their order would matter.
    const Filler weight = [=](Place at) { return real(at) / (value == -3e38F ? 4096 : 1); };
    const bool is_huge = value == -3e38F;
    scenarios.push_back({Format("a region of {}", value),
                         [=](Place at) { return at.row % width < width / 3 ? value : real(at); },
                         weight, false, is_huge});
    scenarios.push_back(
        {Format("one element of {}", value),
         [=](Place at) { return at.row == cell && at.channel == channel ? value : real(at); },
         with_zeros(weight, 50), false, is_huge});
  }
  for (const auto& [size, weight] : {std::pair{3e4F, 0.0F}, {1e30F, 0.0F}, {1e9F, 1e-9F}}) {
    for (const int64_t period : {layer.channels(), int64_t{4}}) {
      const auto is_huge = [=](Place at) { return at.channel % period == channel % period; };
      scenarios.push_back(
          {Format("every {}th feature at {} behind {}", period, size, weight),
           [=, size = size](Place at) { return real(at) * (is_huge(at) ? size : 1); },
           [=, weight = weight](Place at) {
             return real(at) * (is_huge(at) && at.row % 2 == 0 ? weight : 1);
           },
           false, size > 65504});
    }
  }
  for (const float value : {0.0F, INFINITY}) {
    scenarios.push_back(
        {Format("filters that all but pick a channel with {}", value),
         [=](Place at) { return at.channel == channel && at.row % 3 == 0 ? value : real(at); },
         [=](Place at) { return real(at) * (at.row % 9 == 4 && at.channel == channel ? 3e4F : 1); },
         false, true});
  }
  const auto scale = [](Place at) { return std::pow(10.0F, at.channel % 13 - 6.0F); };
  scenarios.push_back({"channels of many scales", [=](Place at) { return real(at) * scale(at); },
                       [=](Place at) { return real(at) / scale(at); }, false, true});
  return scenarios;
}

// The elements are [row][channel][inner].
Tensor Filled(const Ints& shape, int64_t channels, int64_t inner, const Filler& filler) {
  Tensor tensor(DType::kFloat32, shape);
  for (int64_t i = 0; i < tensor.size(); ++i)
    tensor.data<float>()[i] = filler({i / inner / channels, i / inner % channels});
  return tensor;
}

Tensor Magnitudes(const Tensor& tensor) {
  Tensor result(DType::kFloat32, tensor.shape());
  std::transform(tensor.data<float>(), tensor.data<float>() + tensor.size(), result.data<float>(),
                 [](float x) { return std::abs(x); });
  return result;
}

ir::Graph GraphOf(const Layer& layer, const Tensor& weights) {
  return BuildGraph({layer.name, {{layer.input}}, [&](Net& n) -> std::vector<Value*> {
                       Value* w = n.Constant(weights);
                       if (layer.sliding.size.empty())
                         return {n.MatMul(n.Input(), n.Transpose(w, {1, 0}))};
                       return {n.Add(ir::Conv{n.WindowOver(n.Input(), layer.sliding), layer.groups},
                                     {n.Input(), w})};
                     }});
}

::testing::AssertionResult IsWithin(double bound, const Tensor& terms, const Tensor& expected,
                                    const Tensor& actual) {
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double want = expected.data<float>()[i];
    const double got = actual.data<float>()[i];
    if (want == got || (std::isnan(want) && std::isnan(got))) continue;
    if (!std::isfinite(want - got) || std::abs(want - got) > bound * terms.data<float>()[i])
      return ::testing::AssertionFailure() << "output " << i << " is " << got << ", not " << want
                                           << ", from terms of " << terms.data<float>()[i];
  }
  return ::testing::AssertionSuccess();
}

Tensor RunWith(const Options& options, ir::Graph graph, const Tensor& input) {
  const CompiledGraph compiled(std::move(graph), ResolveOptions(options));
  return GraphRunner(compiled).Run(std::vector{input})[0];
}

class OwnTerms : public ::testing::TestWithParam<Device> {
 protected:
  void SetUp() override {
    if (GetParam() == Device::kCuda) {
      SKIFF_NEEDS("cuda");
    }
    if (GetParam() == Device::kOpenCl) {
      SKIFF_NEEDS("opencl");
    }
  }
};

TEST_P(OwnTerms, DecideEachOutputOfALayer) {
  const Device device = GetParam();
  Random random(1);
  for (const Layer& layer : Layers()) {
    for (const Scenario& scenario : Scenarios(layer, random)) {
      SCOPED_TRACE(Format("{} on {}", layer.name, scenario.name));
      const Tensor input = Filled(layer.input, layer.channels(), 1, scenario.input);
      const Tensor weights = Filled(layer.WeightShape(), layer.channels() / layer.groups,
                                    Volume(layer.sliding.size), scenario.weight);
      const Tensor expected = Interpret(GraphOf(layer, weights), {input})[0];
      const Tensor terms = Interpret(GraphOf(layer, Magnitudes(weights)), {Magnitudes(input)})[0];
      for (const Precision precision : {Precision::kFp32, Precision::kHalf, Precision::kBf16}) {
        const bool is_half = precision == Precision::kHalf;
        const bool is_bf16 = precision == Precision::kBf16;
        if (is_bf16 && device != Device::kCpu) continue;
        if (is_half && scenario.exceeds_fp16 && device != Device::kCpu) continue;
        const Tensor actual =
            RunWith({.device = device, .precision = precision}, GraphOf(layer, weights), input);
        // CUDA holds a weight as two TF32 parts, which together may lack the last of its 24 bits.
        const bool drops_bit = device == Device::kCuda && scenario.name == "one-hot rows";
        const double fp32_bound = !scenario.is_exact ? kFp32Bound : drops_bit ? 0x1p-23 : 0;
        EXPECT_TRUE(IsWithin(is_bf16   ? kBf16Bound
                             : is_half ? kHalfBound
                                       : fp32_bound,
                             terms, expected, actual))
            << (is_bf16   ? "in bf16"
                : is_half ? "in half"
                          : "in fp32");
        if (device != Device::kCpu) continue;
        ir::Graph graph = GraphOf(layer, weights);
        passes::RunPasses(graph, true);
        EXPECT_TRUE(
            IsWithin(0, terms, actual, RunOn(*cpu::MakeBackend(5, precision), graph, {input})[0]))
            << "on other threads";
      }
    }
  }
}

// The reference kernels know no transposed convolution, so this one follows its definition.
Tensor Scattered(const Tensor& x, const Tensor& weights, const ir::Window& window, int64_t groups) {
  const Ints out_shape = ir::ToInts(window.output);
  const int64_t outputs = weights.shape()[1];
  const int64_t inputs = x.shape()[3] / groups;
  Tensor y(DType::kFloat32, {1, out_shape[0], out_shape[1], groups * outputs});
  std::fill_n(y.data<float>(), y.size(), 0);
  Ints at(3);  // The row, column and channel of the input.
  const float* in = x.data<float>();
  do {
    const float* weight = weights.data<float>() + at[2] * outputs * Volume(window.size);
    Ints tap(3);  // The filter, row and column.
    do {
      const auto place = [&](int i) {
        return at[i] * window.stride[i] - window.pad_before[i].value() +
               tap[i + 1] * window.dilation[i];
      };
      if (place(0) >= 0 && place(0) < out_shape[0] && place(1) >= 0 && place(1) < out_shape[1])
        y.data<float>()[((place(0) * out_shape[1] + place(1)) * groups + at[2] / inputs) * outputs +
                        tap[0]] += *in * *weight;
      ++weight;
    } while (reference::Advance(tap, Ints{outputs, window.size[0], window.size[1]}));
    ++in;
  } while (reference::Advance(at, Ints(x.shape().begin() + 1, x.shape().end())));
  return y;
}

TEST_P(OwnTerms, DecideEachOutputOfATransposedConvolution) {
  Random random(2);
  const auto up_to = [&](int64_t most) { return static_cast<int64_t>(1 + random() % most); };
  for (int round = 0; round < 30; ++round) {
    const int64_t groups = up_to(2);
    const Ints shape = {1, 4, 5, groups * up_to(4)};
    ir::Window window{{up_to(5), up_to(5)}, {up_to(4), up_to(4)}, {up_to(3), up_to(2)}};
    for (int i = 0; i < 2; ++i) {
      window.pad_before.emplace_back(up_to(2) - 1);
      window.output.emplace_back((shape[1 + i] - 1) * window.stride[i] +
                                 (window.size[i] - 1) * window.dilation[i]);
    }
    const Filler whole = [&](Place) { return up_to(5); };
    const Tensor weights =
        Filled({shape[3], up_to(3), window.size[0], window.size[1]}, 1, 1, whole);
    Tensor input = Filled(shape, 1, 1, whole);
    for (const float value : {NAN, INFINITY}) input.data<float>()[random() % input.size()] = value;
    const Case test{"transposed", {{shape}}, [&](Net& n) -> std::vector<Value*> {
                      return {n.ConvTranspose(n.Input(), n.Constant(weights), window, groups)};
                    }};
    EXPECT_EQ(RelativeError(Scattered(input, weights, window, groups),
                            RunWith({.device = GetParam()}, BuildGraph(test), input)),
              0)
        << "round " << round;
  }
}

TEST_P(OwnTerms, StayExactWhenACountIsDivided) {
  const Tensor ones = Filled({5, 49}, 1, 1, [](Place) { return 1; });
  const Case test{"share", {{ones.shape()}}, [](Net& n) -> std::vector<Value*> {
                    Value* count = n.MatMul(n.Input(), n.Fill({49, 49}, 1, DType::kFloat32));
                    return {n.Binary(Fn::kDiv, count, 49)};
                  }};
  EXPECT_EQ(RelativeError(ones, RunWith({.device = GetParam()}, BuildGraph(test), ones)), 0);
}

TEST_P(OwnTerms, StayExactInAnAverage) {
  for (const Ints& shape : {Ints{1, 24, 24, 3}, Ints{1, 41, 1, 16}, Ints{2, 11, 5, 16}}) {
    const Case test{
        "averages", {{shape}}, [](Net& n) -> std::vector<Value*> {
          Value* x = n.Input();
          std::vector<Value*> parts = {n.Add(ir::AdaptivePool{false, {2, 1}}, {x}),
                                       n.Add(ir::AdaptivePool{false, {1, 1}}, {x}),
                                       n.Reduce(ir::Reduce::Kind::kMean, x, {1, 2})};
          for (const int64_t size : {3, 7, 11, 13})
            parts.push_back(
                n.Add(ir::Pool{ir::Pool::Kind::kAverage, n.WindowOver(x, {{size, size}})}, {x}));
          for (Value*& part : parts) part = n.Reshape(part, {ir::Volume(part->shape)});
          return {n.Concat(parts, 0)};
        }};
    const Tensor means = RunWith({.device = GetParam()}, BuildGraph(test),
                                 Filled(shape, 1, 1, [](Place) { return 1; }));
    EXPECT_EQ(std::count(means.data<float>(), means.data<float>() + means.size(), 1), means.size())
        << ToString(shape);
  }
}

TEST_P(OwnTerms, KeepWeightsThatAHalfCannotHold) {
  for (const Layer& layer : {Layers()[0], Layer{"stem", {1, 12, 13, 3}, 16, {{3, 3}, 2}}}) {
    for (const float size : {1e-9F, 1e6F}) {
      const Tensor input = Filled(layer.input, 3, 1, [](Place at) { return 1 + at.channel; });
      const Tensor weights =
          Filled(layer.WeightShape(), 5, 1, [=](Place at) { return size * at.channel; });
      const Tensor expected = Interpret(GraphOf(layer, weights), {input})[0];
      const Options options = {.device = GetParam(), .precision = Precision::kHalf};
      EXPECT_TRUE(IsWithin(kHalfBound, expected, expected,
                           RunWith(options, GraphOf(layer, weights), input)))
          << layer.name << " with weights of " << size;
    }
  }
}

// The values between the two layers may be stored as halves.
TEST_P(OwnTerms, OverflowOnlyWhereTheyAreInfinite) {
  const Tensor input =
      Filled({2, 16}, 16, 1, [](Place at) { return at.row == 0 ? 6e4F : INFINITY; });
  const Case test{"overflow", {{input.shape()}}, [](Net& n) -> std::vector<Value*> {
                    Value* hidden = n.Relu(n.MatMul(n.Input(), n.Weights({16, 16}, 0.5, 1)));
                    return {n.MatMul(hidden, n.Weights({16, 1}, 0.5, 1))};
                  }};
  const Tensor sums =
      RunWith({.device = GetParam(), .precision = Precision::kHalf}, BuildGraph(test), input);
  EXPECT_TRUE(std::isfinite(sums.data<float>()[0]));
  EXPECT_EQ(sums.data<float>()[1], INFINITY);
}

INSTANTIATE_TEST_SUITE_P(Cpu, OwnTerms, ::testing::Values(Device::kCpu));
INSTANTIATE_TEST_SUITE_P(Gpu, OwnTerms, ::testing::Values(Device::kCuda));
INSTANTIATE_TEST_SUITE_P(OpenCl, OwnTerms, ::testing::Values(Device::kOpenCl));

}  // namespace
}  // namespace skiff::testing
