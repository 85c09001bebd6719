#include "ir/builder.h"

#include <gtest/gtest.h>

#include "api/compiled_graph.h"
#include "import/subgraph.h"
#include "ir/tracked_extents.h"
#include "reference/evaluate.h"

namespace skiff::ir {
namespace {

using import::Expr;

class BuilderTest : public testing::Test {
 protected:
  Expr Input(const Ints& declared, DType dtype = DType::kFloat32) {
    return {b_, graph_.AddInput("x", dtype, declared)};
  }

  void Compile(const Expr& output) {
    graph_.AddOutput(output.value());
    compiled_.emplace(std::move(graph_), ResolveOptions({.threads = 1}));
    runner_.emplace(*compiled_);
  }

  std::vector<float> Run(const std::vector<Tensor>& inputs) {
    const Tensor& result = runner_->Run(inputs)[0];
    return {result.data<float>(), result.data<float>() + result.size()};
  }

  static Tensor Vector(const std::vector<float>& values) {
    return Tensor::Borrow({std::ssize(values)}, values.data()).Clone();
  }
  static Tensor Integer(int64_t value) { return Tensor::Borrow({}, &value).Clone(); }

  Graph graph_;
  Builder b_{graph_};
  std::optional<CompiledGraph> compiled_;
  std::optional<GraphRunner> runner_;
};

TEST_F(BuilderTest, WhatDoesNothingIsDropped) {
  const Expr x = Input({-1, 3, 8, 8});
  EXPECT_EQ(x.MoveAxis(1, -1).MoveAxis(-1, 1).value(), x.value());
  EXPECT_EQ(x.Flat().Reshape(x.shape()).value(), x.value());
  EXPECT_EQ(x.Slice(2, 0, x.extent(2)).value(), x.value());
}

TEST_F(BuilderTest, ArithmeticOnShapesStaysSymbolic) {
  const Expr x = Input({-1, -1});
  const Expr shape = x.Sibling(b_.Extents(x.shape()));
  const Expr area = shape.Slice(0, 0, 1) * shape.Slice(0, 1, 1) + 2;
  EXPECT_EQ(TrackedExtents(area.value()), Shape{x.size() + 2});
}

TEST_F(BuilderTest, WeightsAreLoadedOnlyWhenEvaluated) {
  int loads = 0;
  const auto load = [&] { return ++loads, Vector({1, 2}); };
  const Expr doubled = Expr(b_, b_.Add(Constant{DType::kFloat32, {2}, load}, {})) * 2;
  EXPECT_EQ(loads, 0);
  EXPECT_EQ(reference::Evaluate(doubled.value()).data<float>()[1], 4);
  EXPECT_EQ(loads, 1);
}

TEST_F(BuilderTest, ExtentsThatCannotAgreeFailAtOnce) {
  const Expr x(b_, b_.Fill({2, 3}, 0, DType::kFloat32));
  EXPECT_THROW(x + x.SwapLastAxes(), Error);
  EXPECT_THROW(x.Reshape({7}), Error);
  EXPECT_THROW(x.Slice(1, 2, 2), Error);
}

TEST_F(BuilderTest, OtherExtentsAreCheckedInEachRun) {
  const Expr x = Input({-1});
  Compile(x + Input({-1}));
  EXPECT_THROW(Run({Vector({1, 2}), Vector({1, 2, 3})}), Error);
  EXPECT_EQ(Run({Vector({1, 2}), Vector({10})}), (std::vector<float>{11, 12}));
}

TEST_F(BuilderTest, WhatTheLastStageBindsIsCheckedToo) {
  const Expr x = Input({-1});
  b_.RequireAtLeast(b_.ReadExtents(Input({}, DType::kInt64).value())[0], 1, "the count");
  Compile(x);
  EXPECT_THROW(Run({Vector({1}), Integer(0)}), Error);
  EXPECT_EQ(Run({Vector({1}), Integer(1)}), std::vector<float>{1});
}

TEST_F(BuilderTest, ScatterChecksItsIndices) {
  const Expr x = Input({-1});
  const Expr index = Input({}, DType::kInt64).Flat();
  Compile(x.Apply(Scatter{0, Scatter::Combine::kAdd}, {index, x.Like(5).Flat()}));
  EXPECT_EQ(Run({Vector({1, 2}), Integer(-1)}), (std::vector<float>{1, 7}));
  EXPECT_THROW(Run({Vector({1, 2}), Integer(2)}), Error);
  EXPECT_THROW(Run({Vector({1, 2}), Integer(-3)}), Error);
}

TEST_F(BuilderTest, RecurrenceRunsOverAnyNumberOfSteps) {
  const Expr x = Input({-1});
  const auto add = [](import::Subgraph&, const auto& states, const auto& items) {
    return std::vector{states[0] + items[0], states[0]};
  };
  Compile(import::Recur({x.Like(0)}, {x}, true, add)[1]);
  EXPECT_EQ(Run({Vector({1, 2, 4})}), (std::vector<float>{6, 4, 0}));
  EXPECT_EQ(Run({Vector({})}), std::vector<float>{});
  EXPECT_EQ(Run({Vector({3, 5})}), (std::vector<float>{5, 0}));
}

}  // namespace
}  // namespace skiff::ir
