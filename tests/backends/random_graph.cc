// Grows seeded random graphs out of the patterns that the passes look for, and their near misses.
#include "harness.h"

namespace skiff::testing {
namespace {

// Each value is [N, C, H, W], as import leaves it, with constant channels.
class Grower {
 public:
  explicit Grower(Net& net)
      : n_(net),
        values_{net.ChannelsFirst(net.Conv(net.ChannelsLast(net.Input()), 3, 8, {{1, 1}}))} {}

  std::vector<Value*> Grow() {
    for (int i = 8 + Pick(16); i > 0; --i)
      values_.push_back(Next(Pick(4) == 0 ? Any() : values_.back()));
    // An intermediate that is also an output must survive every fusion.
    return {values_.back(), Any(), Head(Any())};
  }

 private:
  int Pick(size_t count) { return static_cast<int>(n_.random()() % count); }
  Value* Any() { return values_[Pick(values_.size())]; }
  static int64_t Channels(const Value* x) { return x->shape[1].value(); }
  Value* PerChannel(const Value* x, float center) {
    return n_.Weights({Pick(3) == 0 ? 1 : Channels(x), 1, 1}, 0.4F, center);
  }

  Value* Conv(Value* x, int64_t filters, const Net::Sliding& sliding, int64_t groups = 1) {
    Value* y = n_.ChannelsFirst(n_.Conv(n_.ChannelsLast(x), Channels(x), filters, sliding, groups));
    return Pick(2) == 0 ? y : n_.Binary(Fn::kAdd, y, PerChannel(y, 0));
  }

  // An earlier value of x's height and width, x itself if need be.
  Value* Partner(Value* x) {
    for (int tries = 0; tries < 8; ++tries) {
      Value* other = Any();
      if (other->shape[2] == x->shape[2] && other->shape[3] == x->shape[3]) return other;
    }
    return x;
  }

  Value* Tokens(Value* x) {
    return n_.MoveAxis(n_.Reshape(x, {x->shape[0], x->shape[1], x->shape[2] * x->shape[3]}), 1, 2);
  }

  Value* Attend(Value* tokens) {
    const ir::Shape shape = tokens->shape;
    const int64_t width = shape[2].value();
    const auto heads = [&] {
      return n_.MoveAxis(n_.Reshape(n_.Dense(tokens, width, 8), {shape[0], shape[1], 2, 4}), 1, 2);
    };
    Value* q = heads();
    Value* k = heads();
    Value* weights =
        n_.Add(ir::Softmax{3}, {n_.Binary(Fn::kDiv, n_.MatMul(q, n_.MoveAxis(k, 2, 3)), 8)});
    Value* mixed =
        n_.Reshape(n_.MoveAxis(n_.MatMul(weights, heads()), 1, 2), {shape[0], shape[1], 8});
    return n_.Add(ir::LayerNorm{0.1F}, {n_.Binary(Fn::kAdd, n_.Dense(mixed, 8, width), tokens)});
  }

  Value* Head(Value* x) { return n_.Slice(Attend(Tokens(x)), 1, 0, 1); }

  Value* Next(Value* x) {
    const int64_t channels = Channels(x);
    const ir::Shape shape = x->shape;
    switch (Pick(18)) {
      case 0:
        return Conv(x, 4 + 4 * Pick(5), {{1, 1}});
      case 1:
        return Conv(x, 4 + 4 * Pick(5), {{3, 3}, 1 + Pick(2)});
      case 2:
        return Conv(x, channels, {{3, 3}}, channels);
      case 3:
        return n_.Binary(Pick(2) == 0 ? Fn::kMul : Fn::kDiv, x, PerChannel(x, 1));
      case 4:
        return Pick(2) == 0 ? n_.Binary(Fn::kSub, x, PerChannel(x, 0))
                            : n_.Binary(Fn::kSub, PerChannel(x, 0), x);
      case 5:
        return Pick(2) == 0 ? n_.Relu(x) : n_.Unary(Fn::kTanh, x);
      case 6:
        return n_.Binary(Fn::kMul, x,
                         n_.Unary(Pick(2) == 0 ? Fn::kSigmoid : Fn::kHardSigmoid, x, 0.2F, 0.5F));
      case 7:
        return n_.Binary(
            Fn::kDiv, n_.Binary(Fn::kMul, x, n_.Unary(Fn::kClamp, n_.Binary(Fn::kAdd, x, 3), 0, 6)),
            6);
      case 8: {
        Value* other = Partner(x);
        return n_.Binary(Pick(2) == 0 ? Fn::kAdd : Fn::kMax, x,
                         Channels(other) == channels ? other : n_.Slice(other, 1, 0, 1));
      }
      case 9:
        return channels > 40 ? x : n_.Concat({x, Partner(x)}, 1);
      case 10: {
        Value* gate = n_.Unary(
            Fn::kSigmoid, Conv(n_.Reduce(ir::Reduce::Kind::kMean, x, {2, 3}), channels, {{1, 1}}));
        return n_.Binary(Fn::kAdd, x, n_.Binary(Fn::kMul, x, gate));
      }
      case 11: {
        Value* wide = Conv(x, 8, {{3, 3 + 2 * Pick(2)}});
        return n_.Binary(Fn::kAdd, Conv(x, 8, {{1 + 2 * Pick(3), 1}}), wide);
      }
      case 12:
        return Conv(
            n_.Add(ir::Pad{{0, 0, 1, 0}, {0, 0, 0, 1}, ir::Pad::Mode::kConstant, 0.5 * Pick(2)},
                   {x}),
            8, {{2, 2}, 1, 1, 0});
      case 13:
        return n_.Reshape(
            n_.MoveAxis(n_.Reshape(x, {shape[0], 2, channels / 2, shape[2], shape[3]}), 1, 2),
            shape);
      case 14:
        return n_.Reshape(n_.MoveAxis(Attend(Tokens(x)), 1, 2), shape);
      case 15:
        return n_.Add(ir::Softmax{1 + Pick(3)}, {x});
      case 16:
        return n_.Transpose(x, {0, 1, 3, 2});
      default:
        return channels < 6 ? x : n_.Slice(x, 1, Pick(3), channels - 2);
    }
  }

  Net& n_;
  std::vector<Value*> values_;
};

}  // namespace

Case RandomCase(uint32_t seed) {
  return {Format("seed {}", seed),
          {{{1, 3, 12, 9}}, {{2, 3, 1, 4}}},
          [](Net& net) { return Grower(net).Grow(); },
          1e-4,
          seed};
}

}  // namespace skiff::testing
