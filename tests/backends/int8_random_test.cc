// Random quantised networks, through all the passes and the CPU's int8 kernels. Every number in
// them is a short binary fraction, so no order of the work rounds, and the results must be exact.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "backends/cpu/host.h"
#include "harness.h"
#include "ir/quantization.h"
#include "needs.h"

namespace skiff::testing {
namespace {

class Grower {
 public:
  explicit Grower(Net& n) : n_(n) {}

  std::vector<Value*> Grow() {
    tensors_ = {Quantized(n_.ChannelsLast(n_.Input()))};
    tensors_.push_back(Quantized(Decorated(Layer(tensors_[0], Channels()))));
    std::vector<Value*> outputs;
    for (int64_t steps = Pick({2, 4, 7}); steps > 0; --steps) {
      Value* y = Decorated(Step(tensors_[OneIn(4) ? Below(tensors_.size()) : tensors_.size() - 1]));
      if (OneIn(12)) outputs.push_back(y);
      tensors_.push_back(Quantized(y));
      if (OneIn(12)) outputs.push_back(tensors_.back());
    }
    outputs.push_back(Decorated(Layer(tensors_.back(), Channels())));
    return outputs;
  }

 private:
  size_t Below(size_t count) { return n_.random()() % count; }
  bool OneIn(size_t count) { return Below(count) == 0; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }
  int64_t Channels() { return Pick({1, 3, 4, 7, 8, 12, 16, 20, 24, 32, 33, 48, 64, 68}); }
  static int64_t ChannelsOf(const Value* x) { return x->shape.back().Typical(); }

  Value* Quantized(Value* x) {
    const float scale = Pick({1 / 32.0F, 1 / 32.0F, 1 / 32.0F, 1 / 16.0F, 1 / 128.0F});
    const auto [low, high] = Pick<std::pair<int, int>>({{-128, 127}, {-127, 127}, {-8, 100}});
    return n_.Binary(Fn::kMul, ir::AddQuantize(n_, x, 1 / scale, 1, low, high), scale);
  }

  Value* Constants(const Ints& shape, std::initializer_list<float> choices) {
    Tensor tensor(DType::kFloat32, shape);
    std::generate_n(tensor.data<float>(), tensor.size(), [&] { return Pick(choices); });
    return n_.Constant(tensor);
  }

  Value* Weights(const Ints& shape, int axis) {
    const double depth = static_cast<double>(Volume(shape)) / shape[axis];
    const float scale = 1.0F / std::bit_floor(static_cast<unsigned>(100 * std::sqrt(depth)));
    Ints along(shape.size(), 1);
    along[axis] = shape[axis];
    return n_.Binary(Fn::kMul, n_.Unary(Fn::kQuantize, n_.Weights(shape, 130), 1, 1),
                     Constants(along, {scale, 2 * scale, -scale}));
  }

  // It is padded, since an image may have only one pixel.
  ir::Window Window(Value* x) {
    const Ints size = {Pick({1, 1, 2, 3, 3, 5}), Pick({1, 1, 2, 3, 3, 5})};
    ir::Window window{size, {}, {}};
    for (int axis = 0; axis < 2; ++axis) {
      const ir::Window own =
          n_.WindowOver(x, {size, Pick({1, 1, 1, 1, 2, 3}), Pick({1, 1, 1, 1, 2})});
      window.stride.push_back(own.stride[axis]);
      window.dilation.push_back(own.dilation[axis]);
      window.pad_before.push_back(own.pad_before[axis]);
      window.output.push_back(own.output[axis]);
    }
    return window;
  }

  Value* Conv(Value* x, int64_t filters, const ir::Window& window, int64_t groups = 1) {
    const Ints shape = {filters, ChannelsOf(x) / groups, window.size[0], window.size[1]};
    return n_.Add(ir::Conv{window, groups}, {x, Weights(shape, 0)});
  }

  Value* Layer(Value* x, int64_t filters) {
    const int64_t channels = ChannelsOf(x);
    switch (Below(6)) {
      case 0:
        return Conv(x, channels * Pick({1, 1, 1, 2}), Window(x), channels);
      case 1: {
        const int64_t groups = std::gcd(channels, Pick<int64_t>({2, 3, 4, 8}));
        return Conv(x, RoundUp(filters, groups), Window(x), groups);
      }
      case 2:
        return n_.MatMul(x, Weights({channels, filters}, 1));
      case 3:
        return Conv(x, channels, n_.WindowOver(x, {{3, 3}}), OneIn(2) ? channels : 1);
      case 4:
        return Conv(x, filters, n_.WindowOver(x, {{1, 1}}));
      default:
        return Conv(x, filters, Window(x));
    }
  }

  Value* Step(Value* x) {
    const int64_t channels = ChannelsOf(x);
    switch (Below(18)) {
      case 0:
        return n_.Add(ir::Pool{ir::Pool::Kind::kMax, n_.WindowOver(x, {{3, 3}, Pick({1, 2})})},
                      {x});
      case 1:
        return n_.Upsample(x, 2);
      case 2:
      case 3: {
        const int axis = Pick({3, 3, 3, 2, 0});
        Value* other = Conv(x, axis == 3 ? Channels() : channels, n_.WindowOver(x, {{1, 1}}));
        return n_.Concat({Decorated(other), OneIn(2) ? x : Decorated(x)}, axis);
      }
      case 4: {
        const int64_t start = std::min(Pick<int64_t>({0, 1, 4, 8}), channels - 1);
        return Layer(n_.Slice(x, 3, start, std::min(Channels(), channels - start)), Channels());
      }
      case 5:
        return Layer(n_.Transpose(x, OneIn(2) ? ir::Axes{0, 2, 1, 3} : ir::Axes{1, 0, 2, 3}),
                     Channels());
      case 6:
        return n_.Binary(Fn::kMul, x, Quantized(n_.Reduce(ir::Reduce::Kind::kSum, x, {1, 2})));
      case 7:
        return n_.Unary(Fn::kHardSwish, x, 0.25F, 0.5F);
      case 8:
        return Layer(n_.Add(ir::Pad{{0, 1, 0, 0}, {0, 0, 2, 0}}, {x}), Channels());
      case 9: {
        const auto branch = [&](int64_t size) {
          return Decorated(Conv(x, channels, n_.WindowOver(x, {{size, size}})));
        };
        Value* first = branch(3);
        return n_.Binary(Fn::kAdd, first, branch(1));
      }
      case 10:
        return Layer(n_.Upsample(x, 2), Channels());
      default:
        return Layer(x, Channels());
    }
  }

  // An earlier tensor that can be added to y, perhaps by broadcasting.
  Value* Addend(Value* y) {
    std::vector<Value*> fitting = tensors_;
    std::erase_if(fitting, [&](const Value* x) { return x->shape != y->shape; });
    if (fitting.empty()) return Constants({ChannelsOf(y)}, {0.25F, -1});
    Value* x = fitting[Below(fitting.size())];
    if (OneIn(4)) return n_.Slice(x, static_cast<int>(Below(4)), 0, 1);
    return OneIn(3) ? Scaled(Shifted(x)) : x;
  }

  Ints PerChannel(const Value* y) { return {OneIn(4) ? 1 : ChannelsOf(y)}; }
  Value* Scaled(Value* y) {
    const float third = Pick({1.0F, 1.0F, -1.0F, 0.0F});
    return n_.Binary(Fn::kMul, y, Constants(PerChannel(y), {0.5F, 2, third}));
  }
  Value* Shifted(Value* y) {
    return n_.Binary(Fn::kAdd, y,
                     OneIn(4) ? n_.Scalar(-4) : Constants(PerChannel(y), {0.125F, -0.75F, 1}));
  }

  // Adds the elementwise work that epilogues and codings are made of, in any order.
  Value* Decorated(Value* y) {
    for (size_t steps = Below(5); steps > 0; --steps) {
      switch (Below(6)) {
        case 0:
          y = Scaled(y);
          break;
        case 1:
          y = Shifted(y);
          break;
        case 2:
          y = OneIn(3) ? n_.Unary(Fn::kClamp, y, -0.5F, 3) : n_.Relu(y);
          break;
        case 3:
          y = Shifted(Scaled(n_.Relu(y)));
          break;
        default:
          y = n_.Binary(OneIn(8) ? Fn::kSub : Fn::kAdd, y, Addend(y));
      }
    }
    return y;
  }

  Net& n_;
  std::vector<Value*> tensors_;  // These are quantised.
};

TEST(Int8Networks, RandomOnesGiveExactResults) {
  SKIFF_NEEDS("int8");
  if (cpu::Kernels().int8.gemm.run == nullptr)
    GTEST_SKIP() << "SKIFF_ISA rules out the int8 kernels";
  for (uint32_t seed = 1; seed <= 300; ++seed) {
    const int64_t channels = 1 + seed % 6;
    ExpectRightResults({.name = Format("seed {}", seed),
                        .requests = {{{1 + seed % 2, channels, 3 + seed % 7, 2 + seed % 13}},
                                     {{3, channels, 1, 1}},
                                     {{1, channels, 2 + seed % 3, 1}}},
                        .build = [](Net& n) { return Grower(n).Grow(); },
                        .tolerance = 0,
                        .seed = seed},
                       {{.threads = 1 + static_cast<int>(seed % 3)}});
  }
}

}  // namespace
}  // namespace skiff::testing
