// Cases with If, While and Recur, whose inner graphs run on the same back end as the outer one.
#include <gtest/gtest.h>

#include "api/compiled_graph.h"
#include "inner_graph.h"

namespace skiff::testing {
namespace {

using Values = std::vector<Value*>;

// Whether x has fewer rows than `limit`.
Value* HasFewerRows(Net& n, const Value* x, const ir::Dim& limit) {
  return n.Squeeze(n.Binary(Fn::kLess, n.Extents({x->shape[0]}), n.Extents({limit})), 0);
}

// The number of rows chooses the branch.
Values Branch(Net& n) {
  Value* x = n.Dense(n.Input(), 12, 12);
  const auto layer =
      InnerGraph(n, {*x}, [](Net& m) -> Values { return {m.Dense(m.Input(), 12, 12)}; });
  const auto relu = InnerGraph(n, {*x}, [](Net& m) -> Values { return {m.Relu(m.Input())}; });
  const ir::If choice{{{layer, relu}, SymbolCount(n), SymbolCount(n), {x->shape}}};
  return {n.Add(choice, {HasFewerRows(n, x, 20), x, x})};
}

// Like a decoder, each round attends to a cache of rows and appends one, until there are 24.
Values Decode(Net& n) {
  Value* prompt = n.Dense(n.Input(), 16, 16);
  const int first_symbol = SymbolCount(n);
  const ir::Shape shape = {n.graph().symbols->New("length", 8), 16};
  const auto body = InnerGraph(n, {{DType::kFloat32, shape}}, [&](Net& m) -> Values {
    Value* cache = m.Input();
    Value* query = m.Slice(cache, 0, shape[0] - 1, 1);
    Value* scores = m.Binary(Fn::kMul, m.MatMul(query, m.MoveAxis(cache, 0, 1)), 0.05);
    Value* longer = m.Concat({cache, m.MatMul(m.Add(ir::Softmax{1}, {scores}), cache)}, 0);
    return {HasFewerRows(m, longer, 24), longer};
  });
  const ir::While loop{{{body}, first_symbol, SymbolCount(n), {shape}}};
  return {n.Add(loop, {HasFewerRows(n, prompt, 24), prompt})};
}

// Each round appends a column to one state, and overwrites a row of another, until the first is as
// wide as the second is high.
Values Collect(Net& n) {
  Value* first = n.Input(0);
  Value* table = n.Input(1);
  const int first_symbol = SymbolCount(n);
  const ir::Shape shape = {first->shape[0], n.graph().symbols->New("width", 8)};
  const auto goes_on = [&](Net& m, const ir::Dim& width) {
    return m.Squeeze(m.Binary(Fn::kLess, m.Extents({width}), m.Extents({table->shape[0]})), 0);
  };
  const auto body = InnerGraph(n, {{DType::kFloat32, shape}, *table}, [&](Net& m) -> Values {
    Value* row = m.Unary(Fn::kTanh, m.Slice(m.Input(1), 0, shape[1] - 1, 1));
    Value* column = m.Expand(m.Slice(row, 1, 0, 1), {shape[0], 1});
    return {goes_on(m, shape[1] + 1), m.Concat({m.Input(0), column}, 1),
            m.Add(ir::Scatter{}, {m.Input(1), m.Extents({shape[1]}), row})};
  });
  const ir::While loop{{{body}, first_symbol, SymbolCount(n), {shape, table->shape}}};
  const ir::Node* node = n.AddNode(loop, {goes_on(n, first->shape[1]), first, table});
  return {node->output(0), node->output(1)};
}

TEST(Loops, TrafficGrowsInProportionToTheRounds) {
  const Case test = {"collect", {{{64, 1}, {100, 64}}}, Collect};
  const CompiledGraph compiled(BuildGraph(test), ResolveOptions({}));
  const auto traffic = [&](int64_t rounds) {
    std::vector<StepProfile> profile;
    GraphRunner(compiled).Run(RandomInputs({{64, 1}, {rounds + 1, 64}}, 1), &profile);
    double bytes = 0;
    for (const StepProfile& step : profile) bytes += step.bytes;
    return bytes;
  };
  EXPECT_GT(traffic(100), 0);
  EXPECT_LE(traffic(400), 4 * traffic(100));
}

// A plain recurrent layer, in both directions.
Values Recurrence(Net& n) {
  Value* items = n.Dense(n.Input(), 10, 10);
  const ir::Type row = {DType::kFloat32, {items->shape[1], 10}};
  Values results;
  for (const bool reverse : {false, true}) {
    const auto cell = InnerGraph(n, {row, row}, [](Net& m) -> Values {
      Value* state =
          m.Unary(Fn::kTanh, m.Binary(Fn::kAdd, m.Dense(m.Input(0), 10, 10), m.Input(1)));
      return {state, state};
    });
    const ir::Node* node = n.AddNode(ir::Recur{{{cell}}, 1, 1, reverse},
                                     {n.Fill(row.shape, 0, DType::kFloat32), items});
    results.insert(results.end(), {node->output(0), node->output(1)});
  }
  return results;
}

}  // namespace

void AddControlFlowCases(std::vector<Case>& cases) {
  cases.push_back({"if", {{{19, 12}}, {{20, 12}}, {{1, 12}}}, Branch});
  cases.push_back({"while_with_a_growing_cache", {{{9, 16}}, {{1, 16}}, {{30, 16}}}, Decode});
  cases.push_back({"while_that_changes_states_in_place",
                   {{{3, 1}, {20, 4}}, {{1, 5}, {5, 2}}, {{2, 2}, {9, 1}}},
                   Collect});
  cases.push_back({"recur", {{{7, 5, 10}}, {{1, 1, 10}}, {{2, 9, 10}}}, Recurrence});
}

}  // namespace skiff::testing
