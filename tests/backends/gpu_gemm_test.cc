// CUDA's int8 layers, and its kernels for large layers and for chains of them.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "api/compiled_graph.h"
#include "harness.h"
#include "ir/quantization.h"
#include "needs.h"

namespace skiff::testing {
namespace {

using Values = std::vector<Value*>;

const Options kFp32 = {.device = Device::kCuda};
const Options kHalf = {.device = Device::kCuda, .precision = Precision::kHalf};

class GpuGemms : public ::testing::Test {
  void SetUp() override { SKIFF_NEEDS("cuda"); }
};

// Builds float layers or int8 ones. The int8 ones have powers of two for scales, so that every step
// is exact, and a device must give the very integers that the reference does, ties included.
class Layers {
 public:
  Layers(Net& net, bool int8) : n_(net), int8_(int8) {}

  Value* Quantized(Value* x, float scale = 1 / 32.0F, int low = INT8_MIN) {
    return int8_ ? ir::AddQuantize(n_, x, 1 / scale, scale, low) : x;
  }

  // This and Dense add a bias.
  Value* Conv(Value* x, int64_t channels, int64_t filters, const Net::Sliding& sliding = {{1, 1}},
              int64_t groups = 1) {
    if (!int8_) return n_.Bias(n_.Conv(x, channels, filters, sliding, groups));
    const Ints shape = {filters, channels / groups, sliding.size[0], sliding.size[1]};
    return Biased(n_.Add(ir::Conv{n_.WindowOver(x, sliding), groups}, {x, Weights(shape, 0)}));
  }
  Value* Dense(Value* x, int64_t inputs, int64_t outputs) {
    return Biased(n_.MatMul(x, Weights({inputs, outputs}, 1)));
  }

  Value* Relu(Value* x) { return Quantized(n_.Relu(x)); }
  // Stretches and shifts each channel before it quantises.
  Value* Coded(Value* x) {
    return Quantized(Biased(n_.Binary(Fn::kMul, x, PowersOfTwo({x->shape.back().value()}, 0))));
  }
  Value* MaxPool(Value* x, const Net::Sliding& sliding) {
    return n_.Add(ir::Pool{ir::Pool::Kind::kMax, n_.WindowOver(x, sliding)}, {x});
  }

 private:
  Value* Integers(const Ints& shape, float spread) {
    return n_.Cast(n_.Cast(n_.Weights(shape, spread), DType::kInt8), DType::kFloat32);
  }
  Value* Weights(const Ints& shape, int axis) {
    Ints along(shape.size(), 1);
    along[axis] = shape[axis];
    const int exponent = -7 - std::ilogb(Volume(shape) / shape[axis]) / 2;
    return n_.Binary(Fn::kMul, Integers(shape, 127), PowersOfTwo(along, exponent));
  }
  Value* PowersOfTwo(const Ints& shape, int exponent) {
    Tensor powers(DType::kFloat32, shape);
    for (int i = 0; i < powers.size(); ++i)
      powers.data<float>()[i] = std::ldexp(i % 5 == 0 ? -1.0F : 1.0F, exponent + i % 3 / 2);
    return n_.Constant(powers);
  }
  Value* Biased(Value* x) {
    return n_.Binary(Fn::kAdd, x,
                     n_.Binary(Fn::kMul, Integers({x->shape.back().value()}, 60), 1 / 64.0));
  }

  Net& n_;
  bool int8_;
};

using Builder = std::function<Values(Net&, Layers&)>;

Case CaseOf(bool int8, const std::vector<std::vector<Ints>>& requests, const Builder& build) {
  return {int8 ? "int8" : "floats", requests, [=](Net& n) {
            Layers layers(n, int8);
            return build(n, layers);
          }};
}

// The CPU is the oracle, as the reference kernels would take minutes on layers this large.
void ExpectAsOnCpu(const Case& test, const std::vector<Options>& settings, bool exactly) {
  const CompiledGraph on_cpu(BuildGraph(test), ResolveOptions({}));
  for (const Options& options : settings) {
    const CompiledGraph compiled(BuildGraph(test), ResolveOptions(options));
    GraphRunner runner(compiled);
    for (const std::vector<Ints>& shapes : test.requests) {
      const std::vector<Tensor> expected = GraphRunner(on_cpu).Run(RandomInputs(shapes, 1));
      runner.Run(RandomInputs(shapes, 2));
      const std::vector<Tensor> actual = runner.Run(RandomInputs(shapes, 1));
      for (size_t i = 0; i < expected.size(); ++i) {
        EXPECT_LE(RelativeError(expected[i], actual[i]),
                  exactly ? 0 : HalfTolerance(BuildGraph(test), i))
            << test.name << ", output " << i << " for " << ToString(shapes[0])
            << (options.precision == Precision::kHalf ? " in half" : "");
      }
    }
  }
}

void ExpectExactInInt8(const std::vector<std::vector<Ints>>& requests, const Builder& build) {
  ExpectAsOnCpu(CaseOf(true, requests, build), {kFp32, kHalf}, true);
}

void ExpectRightInInt8AndHalf(const std::vector<std::vector<Ints>>& requests,
                              const Builder& build) {
  ExpectExactInInt8(requests, build);
  ExpectAsOnCpu(CaseOf(false, requests, build), {kHalf}, false);
}

int CountSteps(const Case& test) {
  return static_cast<int>(CompiledGraph(BuildGraph(test), ResolveOptions(kHalf)).Steps().size());
}

bool HasStep(const Case& test, std::string_view kernel) {
  return std::ranges::any_of(CompiledGraph(BuildGraph(test), ResolveOptions(kHalf)).Steps(),
                             [&](const StepInfo& step) { return step.kernel.starts_with(kernel); });
}

// Widths of 16 and its multiples are int8, and the others are integers in halves.
TEST_F(GpuGemms, MultiplyInt8InEveryTiling) {
  ExpectExactInInt8({{{1, 80}}, {{100, 80}}, {{1500, 80}}, {{5001, 80}}, {{30001, 80}}},
                    [](Net& n, Layers& l) -> Values {
                      Value* wide = l.Relu(l.Dense(l.Quantized(n.Input()), 80, 272));
                      Value* narrow = l.Quantized(l.Dense(wide, 272, 40), 1 / 16.0F, -127);
                      Value* sum = l.Quantized(n.Binary(Fn::kAdd, l.Dense(narrow, 40, 272), wide));
                      return {l.Dense(sum, 272, 3), l.Dense(l.Relu(l.Dense(sum, 272, 13)), 13, 5)};
                    });
  ExpectExactInInt8({{{1, 4112}}, {{37, 4112}}, {{300, 4112}}}, [](Net& n, Layers& l) -> Values {
    return {l.Dense(l.Quantized(n.Input()), 4112, 200)};
  });
}

// The sums pass 2^24 on their way, where floats would lose their last bits.
TEST_F(GpuGemms, SumInt8Exactly) {
  constexpr int64_t kDepth = 8192;
  const Case test = {"long", {{{1, kDepth}}}, [](Net& n) -> Values {
                       Tensor weights(DType::kFloat32, {kDepth, 8});
                       for (int64_t i = 0; i < weights.size(); ++i)
                         weights.data<float>()[i] = i < weights.size() / 2 ? 127 : -127;
                       return {n.MatMul(ir::AddQuantize(n, n.Input(), 1, 1), n.Constant(weights))};
                     }};
  const CompiledGraph compiled(BuildGraph(test), ResolveOptions(kHalf));
  for (const int64_t rows : {1, 4000}) {
    Tensor x(DType::kFloat32, {rows, kDepth});
    for (int64_t i = 0; i < x.size(); ++i) x.data<float>()[i] = i % kDepth == 3000 ? 126 : 127;
    const Tensor sums = GraphRunner(compiled).Run(std::vector{x})[0];
    EXPECT_EQ(std::count(sums.data<float>(), sums.data<float>() + sums.size(), -127), sums.size());
  }
}

TEST_F(GpuGemms, ConvolveInt8InAnyWindow) {
  for (const Net::Sliding& sliding : {Net::Sliding{{3, 3}}, {{3, 2}, 3, 2, 0}, {{1, 1}, 2}}) {
    for (const auto& [channels, groups] : {std::pair{128, 1}, {96, 1}, {32, 2}, {24, 1}, {48, 3}}) {
      SCOPED_TRACE(Format("{} channels, stride {}", channels, sliding.stride));
      const int64_t in = channels, filters = groups == 3 ? 15 : 32, group_count = groups;
      ExpectExactInInt8({{{1, 20, 23, in}}, {{7, 5, 5, in}}, {{2, 125, 109, in}}},
                        [=](Net& n, Layers& l) -> Values {
                          Value* x =
                              l.Conv(l.Quantized(n.Input()), in, filters, sliding, group_count);
                          return {l.Conv(l.Relu(x), filters, 4)};
                        });
    }
  }
}

TEST_F(GpuGemms, KeepInt8ThroughDepthwiseLayersPoolsAndConcats) {
  for (const int64_t size : {3, 5}) {
    for (const int64_t channels : {40, 128}) {
      SCOPED_TRACE(Format("{} channels, size {}", channels, size));
      ExpectExactInInt8({{{1, 16, 16, 8}}, {{8, 128, 128, 8}}}, [=](Net& n, Layers& l) -> Values {
        Value* x = l.Relu(l.Conv(l.Quantized(n.Input()), 8, channels));
        Value* y = l.Conv(x, channels, channels, {{size, size}}, channels);
        y = l.Quantized(n.Unary(Fn::kHardSwish, y, 0.25F, 0.5F), 1 / 32.0F, -127);
        Value* small = l.Relu(l.Conv(y, channels, channels, {{size, size}, 2}, channels));
        Value* both = n.Concat({small, l.MaxPool(x, {{3, 3}, 2})}, 3);
        return {l.Conv(n.Upsample(both, 2), 2 * channels, 3),
                n.Reduce(ir::Reduce::Kind::kMean, y, {1, 2}),
                n.Reduce(ir::Reduce::Kind::kMax, small, {3}), n.Binary(Fn::kMax, small, -0.5)};
      });
    }
  }
}

TEST_F(GpuGemms, RescaleChannelsAfterAnActivation) {
  ExpectRightInInt8AndHalf({{{1, 9, 7, 16}}, {{4, 99, 101, 16}}}, [](Net& n, Layers& l) -> Values {
    Value* x = l.Coded(n.Relu(l.Conv(l.Quantized(n.Input()), 16, 80)));
    x = l.Coded(n.Relu(l.Conv(x, 80, 176)));
    x = l.Coded(n.Relu(l.Conv(x, 176, 176, {{3, 3}}, 176)));
    return {l.Conv(x, 176, 3)};
  });
}

TEST_F(GpuGemms, QuantiseInTheKernelThatWritesOrReads) {
  const Builder build = [](Net& n, Layers& l) -> Values {
    Value* image = n.ChannelsLast(l.Quantized(n.Input(), 1 / 64.0F, -127));
    Value* x = l.Conv(image, 3, 16, {{3, 3}, 2});
    return {x, l.Conv(l.Quantized(x, 1 / 64.0F, -127), 16, 8)};
  };
  const std::vector<std::vector<Ints>> requests = {{{1, 3, 370, 400}}, {{2, 3, 5, 3}}};
  ExpectExactInInt8(requests, build);
  EXPECT_LE(CountSteps(CaseOf(true, requests, build)), 4);
}

// The floats go on beside their coded copy, as a transformer's residual stream does.
TEST_F(GpuGemms, RescaleAQuantisedCopy) {
  const Builder build = [](Net& n, Layers& l) -> Values {
    Value* x = l.Conv(l.Quantized(n.Input()), 16, 48);
    Value* rows = n.Reshape(x, {x->shape[0], x->shape[1] * x->shape[2], 48});
    return {x, l.Dense(l.Coded(rows), 48, 8)};
  };
  const std::vector<std::vector<Ints>> requests = {{{1, 70, 90, 16}}, {{2, 5, 3, 16}}};
  ExpectExactInInt8(requests, build);
}

TEST_F(GpuGemms, ComputeAQuantisedGateInOneStep) {
  const Builder build = [](Net& n, Layers& l) -> Values {
    Value* x = l.Relu(l.Conv(l.Quantized(n.Input()), 8, 48));
    Value* y = l.Quantized(n.Reduce(ir::Reduce::Kind::kMean, x, {1, 2}), 1 / 64.0F, -127);
    y = n.Unary(Fn::kHardSigmoid, l.Conv(l.Relu(l.Conv(y, 48, 12)), 12, 48), 0.25F, 0.5F);
    return {l.Conv(l.Quantized(n.Binary(Fn::kMul, x, y)), 48, 5), y};
  };
  const Case test = CaseOf(true, {{{3, 4, 8, 8}}, {{2, 64, 128, 8}}}, build);
  ExpectAsOnCpu(test, {kFp32}, true);
  EXPECT_TRUE(HasStep(test, "fused 4"));
}

TEST_F(GpuGemms, AverageManySmallImages) {
  ExpectRightInInt8AndHalf({{{300, 4, 8, 16}}}, [](Net& n, Layers& l) -> Values {
    Value* x = l.Relu(l.Conv(l.Quantized(n.Input()), 16, 1040));
    return {l.Conv(l.Quantized(n.Reduce(ir::Reduce::Kind::kMean, x, {1, 2})), 1040, 8)};
  });
}

TEST_F(GpuGemms, PoolAFirstLayer) {
  for (const Net::Sliding& pool : {Net::Sliding{{3, 3}, 2}, {{2, 2}, 2, 1, 0}, {{3, 3}, 1}}) {
    for (const int64_t size : {7, 3}) {
      SCOPED_TRACE(Format("size {}, pool of {}/{}", size, pool.size[0], pool.stride));
      const int64_t filters = size == 7 ? 64 : 40;
      ExpectRightInInt8AndHalf(
          {{{1, 3, 61, 70}}, {{2, 3, 4, 3}}, {{9, 3, 224, 250}}}, [=](Net& n, Layers& l) -> Values {
            Value* x =
                l.Conv(n.ChannelsLast(l.Quantized(n.Input())), 3, filters, {{size, size}, 2});
            x = size == 7 ? l.Relu(x) : l.Quantized(x);
            return {l.Conv(l.MaxPool(x, pool), filters, 8)};
          });
    }
  }
}

// The last strip of a line is part empty, and the smallest request takes two kernels.
TEST_F(GpuGemms, RunADepthwiseLayerInsideThePointwiseOne) {
  for (const int64_t channels : {16, 32, 48}) {
    for (const int64_t stride : {1, 2}) {
      SCOPED_TRACE(Format("{} channels, stride {}", channels, stride));
      const Builder build = [=](Net& n, Layers& l) -> Values {
        Value* x = l.Conv(n.Input(), 8, channels);
        const Net::Sliding window = {{3, 3}, stride};
        Value* y = channels == 16
                       ? n.Conv(x, channels, channels, window, channels)
                       : n.Unary(Fn::kHardSwish, l.Conv(x, channels, channels, window, channels),
                                 0.25F, 0.5F);
        y = l.Conv(y, channels, stride == 1 ? channels : 44);
        return {stride == 1 ? l.Conv(n.Binary(Fn::kAdd, y, x), channels, 3, {{3, 3}}) : n.Relu(y)};
      };
      const Case test =
          CaseOf(false, {{{1, 9, 7, 8}}, {{3, 301, 309, 8}}, {{2, 70'001, 1, 8}}}, build);
      ExpectAsOnCpu(test, {kHalf}, false);
    }
  }
}

// A factor of 3, and 20 filters, which are no whole vectors, need the upsampled image after all.
TEST_F(GpuGemms, UpsampleAResidualAsTheyReadIt) {
  struct Pyramid {
    int64_t down, across, channels, filters;
  };
  for (const Pyramid p : {Pyramid{2, 2, 16, 96},
                          {4, 2, 16, 256},
                          {2, 4, 64, 128},
                          {1, 2, 128, 64},
                          {3, 3, 16, 32},
                          {2, 2, 16, 20}}) {
    SCOPED_TRACE(Format("{} to {} channels, {}x{} times", p.channels, p.filters, p.down, p.across));
    const Builder build = [=](Net& n, Layers& l) -> Values {
      const auto upsampled = [&](Value* x) {
        return n.Add(ir::Resize{ir::Resize::Filter::kNearest,
                                ir::Resize::Grid::kAsymmetric,
                                {x->shape[1] * p.down, x->shape[2] * p.across}},
                     {x});
      };
      Value* x = l.Quantized(n.Input());
      Value* fine = l.Relu(l.Conv(upsampled(x), 8, p.channels, {{3, 3}}));
      Value* coarse = upsampled(l.Quantized(l.Conv(x, 8, p.filters, {{3, 3}})));
      Value* sum = n.Binary(Fn::kAdd, l.Conv(fine, p.channels, p.filters), coarse);
      return {l.Conv(l.Quantized(sum), p.filters, 3, {{3, 3}})};
    };
    const std::vector<std::vector<Ints>> requests = {
        {{1, 1, 1, 8}}, {{3, 1, 5, 8}}, {{2, 7, 1, 8}}, {{2, 9, 5, 8}}, {{3, 77, 91, 8}}};
    ExpectExactInInt8(requests, build);
    ExpectAsOnCpu(CaseOf(false, requests, build), {kHalf, kFp32}, false);
    EXPECT_TRUE(HasStep(CaseOf(false, requests, build), "fused 2"));
  }
}

// Some blocks get an odd number of tiles, and the last tiles are part empty both ways.
TEST_F(GpuGemms, RunLargeLayers) {
  for (const int64_t channels : {64, 192, 256}) {
    SCOPED_TRACE(Format("{} channels", channels));
    ExpectRightInInt8AndHalf({{{5, 99, 101, 16}}}, [=](Net& n, Layers& l) -> Values {
      Value* x = l.Relu(l.Conv(l.Quantized(n.Input()), 16, channels));
      Value* y = l.Relu(n.Binary(Fn::kAdd, l.Conv(x, channels, channels, {{3, 3}}), x));
      y = l.Conv(y, channels, 400, {{3, 2}, 2, 2});
      return {l.Conv(l.Quantized(n.Unary(Fn::kHardSwish, y, 0.25F, 0.5F)), 400, 5)};
    });
  }
  for (const Fn fn : {Fn::kGelu, Fn::kSwish}) {
    ExpectAsOnCpu({"activated",
                   {{{20001, 72}}},
                   [=](Net& n) -> Values {
                     Value* x = n.Relu(n.Dense(n.Input(), 72, 72));
                     return {n.Dense(n.Unary(fn, n.Dense(x, 72, 264), 1), 264, 3)};
                   }},
                  {kHalf}, false);
  }
}

// The first block's shortcut is an addend, and each block's first layer follows the block before.
TEST_F(GpuGemms, RunChainsOfBottlenecks) {
  for (const int64_t narrow : {64, 128, 256}) {
    SCOPED_TRACE(Format("{} channels", narrow));
    const int64_t stride = narrow == 128 ? 2 : 1, wide = narrow == 64 ? 256 : 2 * narrow;
    ExpectRightInInt8AndHalf(
        {{{1, 9, 9, 16}}, {{4, 99 * stride, 101 * stride, 16}}}, [=](Net& n, Layers& l) -> Values {
          Value* in = l.Relu(l.Conv(l.Quantized(n.Input()), 16, 64));
          Value* x = l.Quantized(l.Conv(in, 64, wide, {{1, 1}, stride}), 1 / 16.0F);
          Value* y = l.Relu(l.Conv(in, 64, narrow, {{3, 3}, stride}));
          for (int block = 0; block < 2; ++block) {
            x = l.Relu(n.Binary(Fn::kAdd, l.Conv(y, narrow, wide), x));
            y = l.Relu(l.Conv(l.Relu(l.Conv(x, wide, narrow)), narrow, narrow, {{1, 3}}));
          }
          Value* side = l.Quantized(l.Conv(in, 64, wide, {{1, 1}, stride}));
          Value* last = l.Relu(n.Binary(Fn::kAdd, l.Conv(y, narrow, wide), side));
          return {l.Conv(last, wide, 5, {{1, 3}}), l.Conv(x, wide, 3, {{3, 1}})};
        });
  }
}

}  // namespace
}  // namespace skiff::testing
