#include "ir/rows.h"

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <string>

#include "import/subgraph.h"
#include "ir/builder.h"

namespace skiff::ir {
namespace {

using import::Expr;
using Kind = Reduce::Kind;
using Cases = std::map<std::string, std::function<Expr(const Expr& x, const Expr& y)>>;

// Both inputs are [n, steps, 4], and each has its own symbols.
void ExpectVerdict(bool expected, const Cases& cases) {
  for (const auto& [name, make] : cases) {
    Graph graph;
    Builder builder(graph);
    const Expr x(builder, graph.AddInput("x", DType::kFloat32, {-1, -1, 4}));
    const Expr y(builder, graph.AddInput("y", DType::kFloat32, {-1, -1, 4}));
    graph.AddOutput(make(x, y).value());
    graph.RemoveUnusedNodes();
    EXPECT_EQ(KeepsRowsApart(graph), expected) << name;
  }
}

Expr Table(const Expr& x) { return x.Iota(16, DType::kFloat32).Reshape({4, 4}); }

// Sums along the first axis, from a state of zeros.
Expr RunningSum(const Expr& x) {
  const Expr zeros = x.Like(0).Reshape({1, 1}).Expand(x.Extents(1, 3));
  const auto cell = [](auto&, const std::vector<Expr>& states, const std::vector<Expr>& items) {
    const Expr sum = states[0] + items[0];
    return std::vector{sum, sum};
  };
  return import::Recur({zeros}, {x}, false, cell)[1];
}

#define CASE(expression) \
  {#expression, [](const Expr& x, [[maybe_unused]] const Expr& y) { return expression; }}

TEST(RowsTest, AreFollowedThroughWorkOnOtherAxes) {
  const Cases cases = {
      CASE(x + y),
      CASE(x - x.Sum(1)),
      CASE(x.Apply(Softmax{2})),
      CASE(x.Reverse(1).Pad(2, 1, 1)),
      CASE(import::Concat({x, y}, 1)),
      CASE(import::MatMul(x, Table(x))),
      CASE(import::MatMul(x, y.SwapLastAxes())),
      CASE(x.Merge(0, 2)),
      CASE(import::MatMul(x.MoveAxis(0, 1).Merge(0, 2), Table(x))
               .Unmerge(0, {x.shape()[1], x.shape()[0]})
               .MoveAxis(0, 1)),
      CASE(Table(x).Gather(x.Cast(DType::kInt64))),
      CASE(x + x.Positions(1, DType::kFloat32)),
      CASE(Table(x).Unsqueeze(0).Expand({x.shape()[0], 4, 4})),
      CASE(RunningSum(x.MoveAxis(0, 1)).MoveAxis(0, 1)),
  };
  ExpectVerdict(true, cases);
}

TEST(RowsTest, AreNotTrustedOnceTheyMayMix) {
  const Cases cases = {
      CASE(x - x.Reduce(Kind::kMean, {0})),
      CASE(x.Apply(Softmax{0})),
      CASE(x.Apply(Scan{Kind::kSum, 0})),
      CASE(x.Reverse(0)),
      CASE(x + x.Slice(0, 0, 1)),
      CASE(x.Pad(0, 1, 0).Slice(0, 0, x.shape()[0])),
      CASE(import::Concat({x, y}, 0)),
      CASE(x.Gather(y.Sum(1, false).Sum(1, false).Cast(DType::kInt64))),
      CASE(import::MatMul(x.Merge(1, 3), y.Merge(1, 3).SwapLastAxes())),
      CASE(x + y.MoveAxis(0, 1)),
      CASE(x.MoveAxis(0, 1)),
      CASE(x.MoveAxis(0, 1).Merge(0, 2)),
      CASE(x.MoveAxis(0, 1).Reshape(x.shape())),
      CASE(x.Reshape({x.shape()[1], x.shape()[0], x.shape()[2]}).MoveAxis(0, 1)),
      CASE(RunningSum(x)),
  };
  ExpectVerdict(false, cases);
}

TEST(RowsTest, MayNotSeeTheirPlaceOrTheirNumber) {
  const Cases cases = {
      CASE(x + x.Positions(0, DType::kFloat32)),
      CASE(x * x.Like(x.shape()[0])),
      CASE(x + Table(x).Slice(0, x.shape()[0], 1)),
      CASE(x + Table(x).Reshape({4, 1, 4})),
      CASE(x + x.Sibling(x.builder().Add(
                   Random{Random::Distribution::kUniform, DType::kFloat32, x.shape()}, {}))),
      CASE((x.builder().RequireAtLeast(x.shape()[0], 2, "the number of rows"), x + y)),
      CASE(Table(x)),
  };
  ExpectVerdict(false, cases);
}

}  // namespace
}  // namespace skiff::ir
