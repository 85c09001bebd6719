// Which layers the passes mark as int8, and with what scales.
#include <gtest/gtest.h>

#include <algorithm>

#include "harness.h"
#include "ir/quantization.h"
#include "passes/passes.h"
#include "reference/evaluate.h"

namespace skiff::testing {
namespace {

using Values = std::vector<Value*>;

// A pair of operators, as import leaves it.
Value* Quantized(Net& n, Value* x, float scale = 1 / 32.0F, int low = INT8_MIN) {
  return n.Binary(Fn::kMul, ir::AddQuantize(n, x, 1 / scale, 1, low), scale);
}

// The largest is far below 127, so the scale could not be told from the products.
Value* Integers(Net& n, const Ints& shape) {
  return n.Cast(n.Cast(n.Weights(shape, 20), DType::kInt8), DType::kFloat32);
}

Value* Weights(Net& n, const Ints& shape, int axis) {
  Ints along(shape.size(), 1);
  along[axis] = shape[axis];
  return n.Binary(Fn::kMul, Integers(n, shape), n.Weights(along, 0.01F, 0.02F));
}

Value* Pointwise(Net& n, Value* x, Value* weights) {
  return n.Add(ir::Conv{n.WindowOver(x, {{1, 1}})}, {x, weights});
}

// Runs the passes, and checks that they keep the results.
ir::Graph Optimized(const std::function<Values(Net&)>& build) {
  const Case test{"int8", {{{2, 5, 6, 16}}}, build};
  ir::Graph graph = BuildGraph(test);
  passes::RunPasses(graph, true);
  const std::vector<Tensor> inputs = RandomInputs(test.requests[0], 1);
  const std::vector<Tensor> expected = Interpret(BuildGraph(test), inputs);
  const std::vector<Tensor> actual = Interpret(graph, inputs);
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_LT(RelativeError(expected[i], actual[i]), 1e-5) << "output " << i;
  return graph;
}

std::vector<ir::Int8Layer> LayersOf(const ir::Graph& graph) {
  std::vector<ir::Int8Layer> layers;
  for (const auto& node : graph.nodes) {
    if (const auto layer = ir::Int8LayerOf(*node)) layers.push_back(*layer);
  }
  return layers;
}

size_t CountLayers(const std::function<Value*(Net&)>& build) {
  return LayersOf(Optimized([&](Net& n) -> Values { return {build(n)}; })).size();
}

TEST(Int8Layers, KeepTheStatedScalesThroughFoldedFactors) {
  const ir::Graph graph = Optimized([](Net& n) -> Values {
    Value* weights = n.Binary(Fn::kMul, Integers(n, {3, 16, 1, 1}), 0.25);
    return {n.Binary(Fn::kMul, n.Bias(Pointwise(n, Quantized(n, n.Input()), weights)), -3)};
  });
  const std::vector<ir::Int8Layer> layers = LayersOf(graph);
  ASSERT_EQ(layers.size(), 1);
  EXPECT_EQ(layers[0].input_scale, 1 / 32.0F);
  EXPECT_EQ(layers[0].weights->dtype, DType::kInt8);
  const Tensor scales = reference::Evaluate(layers[0].scales);
  EXPECT_EQ(std::vector(scales.data<float>(), scales.data<float>() + scales.size()),
            std::vector<float>(3, -0.75F));
}

TEST(Int8Layers, IncludeThoseThatAreDequantisedAfterTheSum) {
  EXPECT_EQ(CountLayers([](Net& n) {
              Value* weights = n.Unary(Fn::kRoundEven, n.Weights({16, 7}, 100));
              Value* sums = n.MatMul(ir::AddQuantize(n, n.Input(), 50, 1, -127), weights);
              return n.Binary(Fn::kMul, sums, n.Weights({7}));
            }),
            1);
}

TEST(Int8Layers, IncludeRearrangedWeights) {
  EXPECT_EQ(CountLayers([](Net& n) {
              return n.MatMul(Quantized(n, n.Input()), n.Transpose(Weights(n, {7, 16}, 0), {1, 0}));
            }),
            1);
  EXPECT_EQ(CountLayers([](Net& n) {
              Value* x = Quantized(n, n.Input());
              const ir::Window window{
                  {3, 3}, {2, 2}, {1, 1}, {0, 0}, {x->shape[1] * 2, x->shape[2] * 2}};
              return n.ConvTranspose(x, Weights(n, {16, 4, 3, 3}, 1), window, 1);
            }),
            4);
}

TEST(Int8Layers, ShareOneQuantisationAndMergeAsSiblings) {
  const ir::Graph graph = Optimized([](Net& n) {
    Value* x = n.Relu(n.Input());
    Values heads;
    for (int i = 0; i < 3; ++i) {
      Value* y = n.MatMul(Quantized(n, x, 1 / 32.0F, -127), Weights(n, {16, 8}, 1));
      heads.push_back(n.Reshape(y, {ir::Volume(y->shape)}));
    }
    return heads;
  });
  const std::vector<ir::Int8Layer> layers = LayersOf(graph);
  ASSERT_EQ(layers.size(), 1);
  EXPECT_EQ(layers[0].scales->shape, ir::Shape{24});
  EXPECT_EQ(
      std::ranges::count_if(graph.nodes,
                            [](const auto& node) { return node->Describe() == "clamp +quantize"; }),
      1);
}

TEST(Int8Layers, ReadAConcatOnlyIfItsPartsHaveOneScale) {
  for (const float scale : {1 / 32.0F, 1 / 16.0F}) {
    EXPECT_EQ(CountLayers([&](Net& n) {
                Value* x =
                    n.Concat({Quantized(n, n.Input()), Quantized(n, n.Relu(n.Input()), scale)}, 3);
                return Pointwise(n, x, Weights(n, {4, 32, 1, 1}, 0));
              }),
              scale == 1 / 32.0F);
  }
}

TEST(Int8Layers, ExcludeWhatInt8CannotHold) {
  const auto count = [](const std::function<Value*(Net&)>& weights) {
    return CountLayers([&](Net& n) { return n.MatMul(Quantized(n, n.Input()), weights(n)); });
  };
  EXPECT_EQ(count([](Net& n) { return n.Weights({16, 7}); }), 0);
  EXPECT_EQ(count([](Net& n) { return Weights(n, {16, 7}, 0); }), 0);
  EXPECT_EQ(count([](Net& n) { return n.Unary(Fn::kRoundEven, n.Weights({16, 7}, 300)); }), 0);
  EXPECT_EQ(CountLayers([](Net& n) { return n.MatMul(n.Input(), Weights(n, {16, 7}, 1)); }), 0);
}

}  // namespace
}  // namespace skiff::testing
