// Each pattern of each pass, on a small graph: the pass must fire, and keep the results.
#include <gmock/gmock.h>

#include <utility>

#include "harness.h"
#include "passes/passes.h"

namespace skiff::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using enum ir::Reduce::Kind;

// Lists the nodes. A MatMul or a Conv shows its result's shape, which tells how much work it does.
std::string Listing(const ir::Graph& graph) {
  std::string text;
  for (const auto& node : graph.nodes) {
    if (node->is_constant()) continue;
    text += (text.empty() ? "" : "; ") + node->Describe();
    if (node->As<ir::MatMul>() == nullptr && node->As<ir::Conv>() == nullptr) continue;
    const char* separator = " ";
    for (const ir::Dim& extent : node->output()->shape)
      text += Format("{}{}", std::exchange(separator, "x"), extent.value());
  }
  return text;
}

// Runs one pass over a graph whose one input has a constant shape, and returns the Listing.
std::string After(void (*pass)(ir::Graph&), const Ints& shape,
                  const std::function<Value*(Net&, Value*)>& build) {
  ir::Graph graph;
  Value* x = graph.AddInput("x", DType::kFloat32, shape);
  x->shape.assign(shape.begin(), shape.end());
  Net net(graph, 1);
  graph.AddOutput(build(net, x));
  graph.RemoveUnusedNodes();
  const std::vector<Tensor> inputs = RandomInputs({shape}, 1);
  const Tensor expected = Interpret(graph, inputs)[0];
  const std::string before = Listing(graph);
  pass(graph);
  EXPECT_NE(Listing(graph), before);
  EXPECT_LE(RelativeError(expected, Interpret(graph, inputs)[0]), 1e-5) << before;
  return Listing(graph);
}

// EXPECT_REWRITE(pass, the input's shape, an expression of the Net n and the input x, the listing)
#define EXPECT_REWRITE(pass, shape, expression, listing)                                         \
  EXPECT_EQ(                                                                                     \
      After(passes::pass, shape, [&]([[maybe_unused]] Net& n, Value* x) { return expression; }), \
      listing)

Ints Rows() { return {6, 8}; }
Ints Tokens() { return {2, 6, 8}; }
Ints Image() { return {1, 4, 6, 8}; }

Value* Add(Net& n, Value* a, Value* b) { return n.Binary(Fn::kAdd, a, b); }
Value* Mul(Net& n, Value* a, Value* b) { return n.Binary(Fn::kMul, a, b); }
Value* Sigmoid(Net& n, Value* x) { return n.Unary(Fn::kSigmoid, x); }
Value* LayerNorm(Net& n, Value* x) { return n.Add(ir::LayerNorm{1e-5F}, {x}); }
Value* Conv(Net& n, Value* x, int64_t filters, int64_t size = 1) {
  return n.Conv(x, x->shape.back().value(), filters, {{size, size}});
}
Value* Pad(Net& n, Value* x, const ir::Shape& margins) {
  return n.Add(ir::Pad{margins, margins}, {x});
}

TEST(SinkTransposes, CancelsAPairAcrossEachOperatorThatAllowsIt) {
  EXPECT_REWRITE(SinkTransposes, Image(), n.ChannelsLast(n.Relu(n.ChannelsFirst(x))), "clamp");
  EXPECT_REWRITE(SinkTransposes, Image(), n.ChannelsLast(n.Cast(n.ChannelsFirst(x), DType::kInt32)),
                 "cast");
  EXPECT_REWRITE(SinkTransposes, Image(),
                 n.ChannelsLast(n.Concat({n.ChannelsFirst(x), n.ChannelsFirst(x)}, 1)), "concat");
  EXPECT_REWRITE(SinkTransposes, Image(), n.ChannelsLast(n.Slice(n.ChannelsFirst(x), 1, 2, 3)),
                 "slice");
  EXPECT_REWRITE(SinkTransposes, Image(), n.ChannelsLast(n.Reduce(kSum, n.ChannelsFirst(x), {2})),
                 "reduce");
  EXPECT_REWRITE(SinkTransposes, Image(), n.ChannelsLast(Pad(n, n.ChannelsFirst(x), {0, 1, 0, 2})),
                 "pad");
  EXPECT_REWRITE(SinkTransposes, Image(), n.ChannelsLast(n.Reshape(n.ChannelsFirst(x), {1, 8, 24})),
                 "reshape");
}

TEST(SinkTransposes, MakesSoftmaxAndPaddingChannelsLast) {
  EXPECT_REWRITE(SinkTransposes, Image(),
                 n.ChannelsLast(n.Add(ir::Softmax{1}, {n.ChannelsFirst(x)})), "softmax");
  EXPECT_REWRITE(SinkTransposes, Image(), n.ChannelsLast(Pad(n, x, {0, 0, 1, 1})),
                 "transpose; pad");
}

TEST(SinkTransposes, TurnsAMoveOfUnitAxesIntoAReshape) {
  EXPECT_REWRITE(SinkTransposes, Image(), n.MoveAxis(x, 0, 2), "reshape");
}

TEST(SinkReshapes, MovesAReshapeBelowElementwiseWorkAndMergesReshapes) {
  EXPECT_REWRITE(SinkReshapes, Rows(),
                 n.Reshape(n.Relu(n.Bias(n.Reshape(Sigmoid(n, x), {2, 3, 8}))), {48}),
                 "sigmoid; add; clamp; reshape");
}

TEST(SinkReshapes, MovesADepthToSpaceBelowABiasAndANarrowingConvolution) {
  const ir::DepthToSpace shuffle{{2, 2}};
  EXPECT_REWRITE(SinkReshapes, Image(), n.Bias(n.Add(shuffle, {Sigmoid(n, x)})),
                 "sigmoid; add; depth_to_space");
  EXPECT_REWRITE(SinkReshapes, Image(), Conv(n, n.Add(shuffle, {x}), 1),
                 "reshape; conv 1x4x24x1; reshape; depth_to_space");
}

TEST(FindActivations, FindsSwish) {
  EXPECT_REWRITE(FindActivations, Rows(), Mul(n, x, Sigmoid(n, x)), "swish");
  EXPECT_REWRITE(FindActivations, Rows(), Mul(n, Sigmoid(n, n.Binary(Fn::kMul, x, 1.7)), x),
                 "swish");
}

TEST(FindActivations, FindsHardSwish) {
  EXPECT_REWRITE(FindActivations, Rows(), Mul(n, x, n.Unary(Fn::kHardSigmoid, x, 0.2F, 0.5F)),
                 "hard_swish");
  EXPECT_REWRITE(FindActivations, Rows(),
                 Mul(n, x, n.Unary(Fn::kClamp, n.Binary(Fn::kAdd, x, 3), 0, 6)), "hard_swish; mul");
}

TEST(FindActivations, AddsAResidualToItsGate) {
  EXPECT_REWRITE(FindActivations, Image(), Add(n, x, Mul(n, x, n.Reduce(kMean, x, {1, 2}))),
                 "reduce; add; mul");
}

TEST(FindActivations, SquaresByMultiplying) {
  EXPECT_REWRITE(FindActivations, Rows(), n.Binary(Fn::kPow, x, 2), "mul");
}

TEST(FoldAffine, FoldsEachOperationIntoAGemmAndAConvolution) {
  for (const Fn fn : {Fn::kMul, Fn::kDiv, Fn::kAdd, Fn::kSub}) {
    EXPECT_REWRITE(FoldAffine, Rows(), n.Binary(fn, n.Dense(x, 8, 5), n.Weights({5}, 1, 2)),
                   "matmul 6x5; add");
    EXPECT_REWRITE(FoldAffine, Image(), n.Binary(fn, n.Bias(Conv(n, x, 5)), n.Weights({5}, 1, 2)),
                   "conv 1x4x6x5; add");
  }
}

TEST(MergeLinearLayers, AbsorbsPadding) {
  EXPECT_REWRITE(MergeLinearLayers, Image(), Conv(n, Pad(n, x, {0, 1, 2, 0}), 5, 3),
                 "conv 1x6x10x5");
}

TEST(MergeLinearLayers, AveragesBeforeAWideningConvolution) {
  EXPECT_REWRITE(MergeLinearLayers, Image(), n.Reduce(kMean, n.Bias(Conv(n, x, 16)), {1, 2}),
                 "reduce; conv 1x1x1x16; add");
}

TEST(MergeLinearLayers, MergesConvolutionsInSeriesAndInParallel) {
  EXPECT_REWRITE(MergeLinearLayers, Image(), Conv(n, n.Bias(Conv(n, x, 8, 3)), 4),
                 "conv 1x4x6x4; add");
  EXPECT_REWRITE(MergeLinearLayers, Image(), Add(n, Conv(n, x, 4), Conv(n, x, 4, 3)),
                 "conv 1x4x6x4");
}

TEST(MergeLinearLayers, MergesMatMulsInSeries) {
  EXPECT_REWRITE(MergeLinearLayers, Tokens(), n.Dense(n.Dense(x, 8, 8), 8, 3), "matmul 2x6x3; add");
}

// The pass leaves narrow and small images alone.
Ints WideImage() { return {1, 24, 24, 64}; }

TEST(ConvolveBeforeUpsampling, MovesAConvolutionOfAnySize) {
  EXPECT_REWRITE(ConvolveBeforeUpsampling, WideImage(), Conv(n, n.Upsample(x, 2), 1),
                 "conv 1x24x24x1; resize");
  EXPECT_REWRITE(ConvolveBeforeUpsampling, WideImage(), Conv(n, n.Upsample(x, 2), 1, 3),
                 "conv 1x24x24x1; conv 1x24x24x1; conv 1x24x24x1; conv 1x24x24x1; concat; "
                 "depth_to_space");
  EXPECT_REWRITE(ConvolveBeforeUpsampling, WideImage(), Conv(n, n.Upsample(x, 2), 1, 5),
                 "conv 1x24x24x4; depth_to_space");
}

TEST(ConvolveBeforeUpsampling, SplitsAConcatAndASum) {
  const auto narrow = [](Net& n, Value* x) { return n.Upsample(n.Slice(x, 3, 0, 4), 2); };
  const auto concat = [&](Net& n, Value* x) {
    Value* other = narrow(n, x);
    return n.Concat({other, n.Upsample(x, 2)}, 3);
  };
  EXPECT_REWRITE(ConvolveBeforeUpsampling, WideImage(), Conv(n, concat(n, x), 1),
                 "slice; resize; conv 1x24x24x1; resize; conv 1x48x48x1; add");
  const auto sum = [&](Net& n, Value* x) {
    Value* lateral = Conv(n, narrow(n, x), 64);
    return Add(n, lateral, n.Upsample(x, 2));
  };
  // The order of two independent nodes is the compiler's choice, so only the GEMMs are compared.
  const std::string listing = After(passes::ConvolveBeforeUpsampling, WideImage(),
                                    [&](Net& n, Value* x) { return Conv(n, sum(n, x), 1, 9); });
  EXPECT_THAT(listing, HasSubstr("conv 1x24x24x4; depth_to_space"));
  EXPECT_THAT(listing, Not(HasSubstr("conv 1x48x48x64")));
}

// softmax(scores(q, k')) v, where q, k and v are all x.
Value* Attend(Net& n, Value* x, const std::function<Value*(Value*, Value*)>& scores) {
  return n.MatMul(n.Add(ir::Softmax{x->rank() - 1}, {scores(x, n.MoveAxis(x, -1, -2))}), x);
}

TEST(FuseAttention, TakesAScaleAnywhereAndAMask) {
  const auto fused = [](const Ints& shape, Value* (*scores)(Net&, Value*, Value*)) {
    return After(passes::FuseAttention, shape, [=](Net& n, Value* x) {
      return Attend(n, x, [&](Value* q, Value* k) { return scores(n, q, k); });
    });
  };
  const auto plain = [](Net& n, Value* q, Value* k) { return n.MatMul(q, k); };
  EXPECT_EQ(fused(Image(), plain), "attention; transpose");
  EXPECT_EQ(fused(Tokens(), plain), "reshape; reshape; reshape; attention; reshape");
  EXPECT_EQ(fused(Image(),
                  [](Net& n, Value* q, Value* k) { return n.Binary(Fn::kDiv, n.MatMul(q, k), 3); }),
            "attention; transpose");
  EXPECT_EQ(fused(Image(),
                  [](Net& n, Value* q, Value* k) {
                    return n.MatMul(n.Binary(Fn::kMul, q, 0.5), n.Binary(Fn::kMul, k, 0.25));
                  }),
            "attention; transpose");
  EXPECT_EQ(fused(Image(), [](Net& n, Value* q,
                              Value* k) { return Add(n, n.Weights({6, 6}), n.MatMul(q, k)); }),
            "attention; transpose");
}

TEST(HoistSlices, MovesASliceAboveEachOperatorThatWorksRowByRow) {
  const auto first = [](Net& n, Value* x) { return n.Slice(x, 1, 0, 1); };
  EXPECT_REWRITE(HoistSlices, Tokens(), first(n, n.Dense(x, 8, 5)), "slice; matmul 2x1x5; add");
  EXPECT_REWRITE(HoistSlices, Tokens(), first(n, LayerNorm(n, x)), "slice; layer_norm");
  EXPECT_REWRITE(HoistSlices, Tokens(), first(n, n.MoveAxis(x, 2, 0)), "slice; transpose");
  EXPECT_REWRITE(HoistSlices, Tokens(), first(n, n.Reshape(x, {2, 6, 2, 4})), "slice; reshape");
  EXPECT_REWRITE(HoistSlices, Image(), first(n, n.Add(ir::Attention{}, {x, x, x})),
                 "slice; attention");
  EXPECT_REWRITE(HoistSlices, Image(),
                 first(n, n.Add(ir::Attention{}, {x, x, x, n.Weights({1, 1, 6, 6})})),
                 "slice; attention");
}

TEST(MergeSiblings, MakesOneGemmOfTheProjectionsToHeads) {
  const auto heads = [](Net& n, Value* x) { return n.Reshape(x, {2, 6, 2, 4}); };
  EXPECT_REWRITE(
      MergeSiblings, Tokens(),
      n.Concat({heads(n, n.Dense(x, 8, 8)), heads(n, n.MatMul(x, n.Weights({8, 8})))}, 0),
      "matmul 2x6x16; add; slice; reshape; slice; reshape; concat");
}

TEST(FuseEpilogues, JoinsEachKindOfProducer) {
  EXPECT_REWRITE(FuseEpilogues, Image(), n.Relu(Add(n, n.Bias(Conv(n, x, 8)), x)),
                 "conv +add +add +clamp 1x4x6x8");
  EXPECT_REWRITE(FuseEpilogues, Rows(), n.Binary(Fn::kSub, x, n.Dense(x, 8, 8)),
                 "matmul +add +sub 6x8");
  EXPECT_REWRITE(FuseEpilogues, Rows(), n.Bias(LayerNorm(n, x)), "layer_norm +add");
  EXPECT_REWRITE(FuseEpilogues, Rows(), n.Relu(Sigmoid(n, x)), "sigmoid +clamp");
  EXPECT_REWRITE(FuseEpilogues, Image(), n.Relu(n.Add(ir::Attention{}, {x, x, x})),
                 "attention +clamp");
}

TEST(OrderNodes, ShrinksEarlyAndDelaysLargeValues) {
  const auto shrinks_late = [](Net& n, Value* x) {
    Value* wide = Sigmoid(n, x);
    Value* other = n.Relu(x);
    return Add(n, other, n.Reduce(kSum, wide, {1}));
  };
  EXPECT_REWRITE(OrderNodes, Rows(), shrinks_late(n, x), "sigmoid; reduce; clamp; add");
  const auto grows_early = [](Net& n, Value* x) {
    Value* large = n.Upsample(x, 8);
    return Add(n, large, n.Reduce(kSum, x, {1, 2}));
  };
  EXPECT_REWRITE(OrderNodes, Image(), grows_early(n, x), "reduce; resize; add");
}

TEST(FuseEpilogues, GivesAFunctionOfAConcatToItsParts) {
  EXPECT_REWRITE(FuseEpilogues, Image(), n.Relu(n.Concat({Conv(n, x, 3), Conv(n, x, 5)}, 3)),
                 "conv +clamp 1x4x6x3; conv +clamp 1x4x6x5; concat");
  // An input has no epilogue, so only the sigmoid is fused.
  EXPECT_REWRITE(FuseEpilogues, Image(), n.Relu(n.Concat({Sigmoid(n, Conv(n, x, 3)), x}, 3)),
                 "conv +sigmoid 1x4x6x3; concat; clamp");
}

}  // namespace
}  // namespace skiff::testing
