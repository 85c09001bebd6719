// Loops whose shapes stay the same: what the passes take out of them, and how a GPU runs them
// whole.
#include <gtest/gtest.h>

#include <algorithm>
#include <thread>

#include "api/compiled_graph.h"
#include "base/limits.h"
#include "inner_graph.h"
#include "needs.h"
#include "passes/passes.h"

namespace skiff::testing {
namespace {

using Values = std::vector<Value*>;
using Reduction = ir::Reduce::Kind;

const Options kFp32 = {.device = Device::kCuda};
const Options kUnfused = {.device = Device::kCuda, .optimize = false};
const Options kHalf = {.device = Device::kCuda, .precision = Precision::kHalf};

Values OutputsOf(const ir::Node* node) {
  Values outputs;
  for (const auto& output : node->outputs) outputs.push_back(output.get());
  return outputs;
}

Values While(Net& n, const Values& states, const Values& invariants,
             const std::function<Values(Net&)>& build) {
  Values operands = states;
  operands.insert(operands.end(), invariants.begin(), invariants.end());
  std::vector<ir::Type> types;
  for (const Value* operand : operands) types.push_back(*operand);
  ir::While loop{{{InnerGraph(n, types, build)}, SymbolCount(n), SymbolCount(n)}};
  for (const Value* state : states) loop.shapes.push_back(state->shape);
  // An input with no columns or only one keeps the loop from starting.
  Value* width = n.Extents({n.Input()->shape[1]});
  operands.insert(operands.begin(), n.Squeeze(n.Binary(Fn::kLess, n.Extents({1}), width), 0));
  return OutputsOf(n.AddNode(loop, operands));
}

// Each round attends to the input [B, T, 12], picks a class, and records it and its scores.
Values Decode(Net& n, int64_t width, int64_t rounds) {
  constexpr int64_t kClasses = 7;
  const ir::Dim batch = n.Input()->shape[0];
  Value* features = n.Reshape(n.Input(), {batch, n.Input()->shape[1], 12});
  const Values states = {n.Fill({1}, 0, DType::kInt64),
                         n.Fill({batch, width}, 0.1, DType::kFloat32),
                         n.Fill({batch, rounds, kClasses}, 0, DType::kFloat32),
                         n.Fill({batch, rounds}, 0, DType::kInt32), n.Fill({}, 0, DType::kBool)};
  return While(n, states, {features}, [&](Net& m) -> Values {
    Value* round = m.Input(0);
    Value* keys = m.MatMul(m.Input(5), m.Weights({12, width}, 0.3F));
    Value* query = m.Unsqueeze(m.Dense(m.Input(1), width, width), 1);
    Value* scores = m.Dense(m.Unary(Fn::kTanh, m.Binary(Fn::kAdd, keys, query)), width, 1);
    Value* context = m.MatMul(m.Add(ir::Softmax{2}, {m.MoveAxis(scores, 1, 2)}), m.Input(5));
    Value* joined = m.Concat({m.Squeeze(context, 1), m.Input(1)}, 1);
    Value* hidden = m.Unary(Fn::kSigmoid, m.Dense(joined, 12 + width, width));
    Value* logits = m.Dense(hidden, width, kClasses);
    Value* best = m.AddNode(ir::TopK{1, 1}, {logits})->output(1);
    hidden =
        m.Binary(Fn::kSub, hidden, m.Squeeze(m.Gather(m.Weights({kClasses, width}), best, 0), 1));
    Value* classes = m.Add(ir::Scatter{1}, {m.Input(3), round, m.Cast(best, DType::kInt32)});
    Value* any = m.Reduce(Reduction::kMax, m.Binary(Fn::kEqual, classes, 3), {1}, false);
    Value* all = m.Reduce(Reduction::kMin, any, {0}, false);
    const auto set =
        InnerGraph(m, {}, [](Net& k) -> Values { return {k.Scalar(1, DType::kBool)}; });
    const auto kept = InnerGraph(m, {*m.Input(4)}, [](Net& k) -> Values { return {k.Input()}; });
    const ir::If choice{{{set, kept}, SymbolCount(m), SymbolCount(m), {ir::Shape{}}}};
    Value* next = m.Binary(Fn::kAdd, round, 1);
    return {m.Squeeze(m.Binary(Fn::kLess, next, rounds), 0),
            next,
            hidden,
            m.Add(ir::Scatter{1, ir::Scatter::Combine::kAdd},
                  {m.Input(2), round, m.Unsqueeze(logits, 1)}),
            classes,
            m.Add(choice, {all, m.Input(4)})};
  });
}

// Two directions of an LSTM over [T, B, 10].
Values Lstm(Net& n, int64_t width) {
  Values results;
  Values directions;
  for (const bool reverse : {false, true}) {
    Value* items = n.Dense(n.Input(), 10, 4 * width);
    const ir::Type row = {DType::kFloat32, {items->shape[1], width}};
    const auto cell =
        InnerGraph(n, {row, row, {row.dtype, {row.shape[0], 4 * width}}}, [&](Net& m) -> Values {
          Value* sum = m.Binary(Fn::kAdd, m.Dense(m.Input(0), width, 4 * width), m.Input(2));
          Value* gates = m.Unary(Fn::kSigmoid, sum);
          const auto gated = [&](int64_t gate, Value* x) {
            return m.Binary(Fn::kMul, x, m.Slice(gates, 1, gate * width, width));
          };
          Value* c =
              m.Binary(Fn::kAdd, gated(0, m.Unary(Fn::kTanh, m.Slice(sum, 1, 2 * width, width))),
                       gated(1, m.Input(1)));
          Value* h = gated(3, m.Unary(Fn::kTanh, c));
          return {h, c, h};
        });
    Value* zeros = n.Fill(row.shape, 0, row.dtype);
    const ir::Node* node = n.AddNode(ir::Recur{{{cell}}, 2, 1, reverse}, {zeros, zeros, items});
    results.push_back(node->output(1));
    directions.push_back(node->output(2));
  }
  results.push_back(n.Concat(directions, 2));
  return results;
}

TEST(SimplifyControlFlow, LeavesALoopNoInvariantMatMulAndNoBranchThatOnlyChooses) {
  const Case test = {
      "decode", {{{2, 5, 12}}, {{1, 1, 12}}}, [](Net& n) { return Decode(n, 8, 4); }};
  const auto count_in_body = [](ir::Graph& graph, std::string_view name) {
    return std::ranges::count(AllGraphs(graph)[1]->nodes, name,
                              [](const auto& node) { return NameOf(node->op); });
  };
  ir::Graph graph = BuildGraph(test);
  EXPECT_EQ(count_in_body(graph, "matmul"), 6);
  passes::SimplifyControlFlow(graph);
  EXPECT_EQ(count_in_body(graph, "matmul"), 5);
  EXPECT_EQ(count_in_body(graph, "if"), 0);
  ExpectRightResults(test, {{}});
}

// A division by zero must not fail in a branch that is not taken.
TEST(SimplifyControlFlow, RunsBothBranchesOnlyIfTheyAreTinyAndCannotFail) {
  for (const Fn fn : {Fn::kAdd, Fn::kFloorDiv}) {
    const auto build = [=](Net& n) -> Values {
      Value* count = n.Extents({n.Input()->shape[1]});
      const auto changed = InnerGraph(n, {*count}, [=](Net& k) -> Values {
        return {k.Binary(fn, k.Fill({1}, 6, DType::kInt64), k.Input())};
      });
      const auto kept = InnerGraph(n, {*count}, [](Net& k) -> Values { return {k.Input()}; });
      const ir::If choice{{{changed, kept}, SymbolCount(n), SymbolCount(n), {count->shape}}};
      Value* has_any = n.Squeeze(n.Binary(Fn::kLess, n.Extents({0}), count), 0);
      return {n.Add(choice, {has_any, count, count})};
    };
    const Case test = {"counter", {{{1, 3}}, {{1, 0}}}, build};
    ir::Graph graph = BuildGraph(test);
    passes::SimplifyControlFlow(graph);
    EXPECT_EQ(AllGraphs(graph).size(), fn == Fn::kAdd ? 1 : 3);
    ExpectRightResults(test, {{}});
  }
}

class GpuLoops : public ::testing::Test {
  void SetUp() override { SKIFF_NEEDS("cuda"); }
};

void ExpectAllOnGpu(const Case& test, const std::vector<Options>& settings) {
  const auto steps = CompiledGraph(BuildGraph(test), ResolveOptions(kFp32)).Steps();
  EXPECT_EQ(std::ranges::count(steps, "cuda", &StepInfo::device), std::ssize(steps)) << test.name;
  ExpectRightResults(test, settings);
}

// The cells fit one block, need a cluster, and are too large for its shared memory.
TEST_F(GpuLoops, RunsBothDirectionsOfAnLstm) {
  for (const int64_t width : {5, 48, 150, 520}) {
    const Case test = {Format("lstm_of_{}", width),
                       {{{9, 1, 10}}, {{4, 3, 10}}, {{1, width < 100 ? 150 : 9, 10}}, {{0, 2, 10}}},
                       [=](Net& n) { return Lstm(n, width); }};
    width > 200 ? ExpectRightResults(test, {kFp32})
                : ExpectAllOnGpu(test, {kFp32, kUnfused, kHalf});
  }
}

// The states start in shared memory, and outgrow it with the batch. The largest batch makes the
// loop wide.
TEST_F(GpuLoops, RunsADecoder) {
  for (const int64_t width : {6, 128}) {
    ExpectAllOnGpu({Format("decoder_of_{}", width),
                    {{{1, 33, 12}},
                     {{3, 200, 12}},
                     {{2, 1, 12}},
                     {{11, 2, 12}},
                     {{0, 5, 12}},
                     {{17, 150, 12}}},
                    [=](Net& n) { return Decode(n, width, 70); },
                    1e-4},
                   {kFp32, kUnfused});
  }
}

// The sort outgrows the scratch memory that the loop has just used, before the graph is recorded.
TEST_F(GpuLoops, FollowsScratchMemoryThatMoves) {
  const auto build = [](Net& n) -> Values {
    Value* hidden = Decode(n, 128, 70)[1];
    Value* many = n.Binary(Fn::kAdd, n.Unsqueeze(hidden, 2), n.Weights({1000}));
    Value* line = n.Reshape(many, {hidden->shape[0] * 128'000});
    return {n.AddNode(ir::TopK{0, line->shape[0]}, {line})->output(0)};
  };
  ExpectRightResults({"decoder_and_sort", {{{17, 150, 12}}}, build, 1e-4}, {kFp32});
}

// A wide loop needs all its blocks at once, so two of them must not wait for each other.
TEST_F(GpuLoops, RunsWideLoopsFromSeveralThreads) {
  const std::vector<Ints> shapes = {{17, 150, 12}};
  const Case test = {"decoder", {shapes}, [](Net& n) { return Decode(n, 128, 70); }};
  const CompiledGraph compiled(BuildGraph(test), ResolveOptions(kFp32));
  const Tensor expected = GraphRunner(compiled).Run(RandomInputs(shapes, 1))[1].Clone();
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      GraphRunner runner(compiled);
      for (int run = 0; run < 20; ++run)
        EXPECT_EQ(RelativeError(expected, runner.Run(RandomInputs(shapes, 1))[1]), 0);
    });
  }
}

// The rows depend on each other, two states trade places, and one output is a constant.
TEST_F(GpuLoops, MixesRowsAndSwapsStates) {
  const auto build = [](Net& n) {
    const ir::Shape shape = {n.Input()->shape[1], n.Input()->shape[2]};
    const ir::Type row = {DType::kFloat32, shape};
    Value* turned = n.Transpose(n.Input(1), {1, 0});
    const auto cell = InnerGraph(n, {row, row, row, *turned}, [&](Net& m) -> Values {
      Value* mean = m.Reduce(Reduction::kMean, m.Input(0), {0});
      Value* places = m.Cast(m.Add(ir::Iota{DType::kInt32, shape[1]}, {}), DType::kFloat32);
      Value* next =
          m.Unary(Fn::kSin, m.Binary(Fn::kAdd, m.Binary(Fn::kSub, m.Input(2), mean), places));
      Value* line = m.Concat({m.Input(2), m.Fill({shape[0], 1}, 1, row.dtype)}, 1);
      Value* least = m.AddNode(ir::TopK{1, 1, false}, {line})->output(1);
      return {m.Input(1),      next,           m.Add(ir::Softmax{0}, {next}),
              least,           m.Weights({3}), m.Reduce(Reduction::kSum, m.Input(3), {1}),
              m.Extents(shape)};
    });
    return OutputsOf(
        n.AddNode(ir::Recur{{{cell}}, 2, 1, true},
                  {n.Fill(shape, 1, row.dtype), n.Fill(shape, 2, row.dtype), n.Input(), turned}));
  };
  ExpectAllOnGpu(
      {"mixing", {{{5, 4, 6}, {3, 4}}, {{3, 90, 200}, {700, 2}}, {{2, 1, 1}, {0, 2}}}, build, 1e-4},
      {kFp32, kUnfused});
}

// A decoder that is large enough to run round by round. It stops after as many rounds as its second
// input has elements, and reads a table with the round's number, which one round more would
// overrun. With `caches`, its keys grow by two in each round, and a branch projects the input only
// once.
Values DecodeWithCache(Net& n, bool caches, int64_t table_rows) {
  constexpr int64_t kWidth = 16;
  constexpr int64_t kHidden = 48'000;
  constexpr DType kFloat = DType::kFloat32;
  const ir::Dim batch = n.Input()->shape[0];
  const Values operands = {n.Scalar(1, DType::kBool),
                           n.Fill({1}, 0, DType::kInt64),
                           n.Reshape(n.Input(), {batch, 2, 2, kWidth}),
                           n.Fill({batch, 2, caches ? 0 : 2, kWidth}, 0, kFloat),
                           n.Fill({batch, 2, caches ? 0 : 2, kWidth}, 1, kFloat),
                           n.Reshape(n.Input(), {batch, 2, 2, kWidth}),
                           n.Extents({n.Input(1)->shape[0]})};
  const int first_symbol = SymbolCount(n);
  std::vector<ir::Type> types;
  for (const Value* operand : std::span(operands).subspan(1)) types.push_back(*operand);
  for (const int state : {2, 3}) {
    if (caches) types[state].shape[2] = n.graph().symbols->New("length", 2);
  }
  const auto recall = [&](Net& m) {
    const auto kept = InnerGraph(m, {types[3]}, [](Net& k) -> Values { return {k.Input()}; });
    const auto made = InnerGraph(
        m, {types[4]}, [](Net& k) -> Values { return {k.Dense(k.Input(), kWidth, kWidth)}; });
    const int symbol = SymbolCount(m);
    const ir::Shape shape = {batch, 2, m.graph().symbols->New("recalled", 2), kWidth};
    Value* is_kept = m.Squeeze(m.Binary(Fn::kEqual, m.Extents({types[3].shape[2]}), 2), 0);
    return m.Add(ir::If{{{kept, made}, symbol, symbol + 1, {shape}}},
                 {is_kept, m.Input(3), m.Input(4)});
  };
  const auto body = InnerGraph(n, types, [&](Net& m) -> Values {
    Value* x =
        m.Binary(Fn::kAdd, m.Input(1), m.Gather(m.Weights({table_rows, kWidth}), m.Input(0), 0));
    Value* keys = caches ? m.Concat({m.Input(2), x}, 2) : x;
    x = m.MoveAxis(m.Add(ir::Attention{0.5F}, {x, keys, keys}), 1, 2);
    Value* memory = caches ? recall(m) : m.Input(3);
    x = m.Binary(Fn::kAdd, x, m.Reduce(Reduction::kMean, memory, {2}));
    x = m.Dense(m.Unary(Fn::kTanh, m.Dense(x, kWidth, kHidden)), kHidden, kWidth);
    Value* next = m.Binary(Fn::kAdd, m.Input(0), 1);
    return {m.Squeeze(m.Binary(Fn::kLess, next, m.Input(5)), 0), next,
            m.Binary(Fn::kMul, m.Unary(Fn::kTanh, x), 0.3), keys, memory};
  });
  ir::While loop{{{body}, first_symbol, SymbolCount(n)}};
  for (const ir::Type& state : std::span(types).first(4)) loop.shapes.push_back(state.shape);
  return OutputsOf(n.AddNode(loop, operands));
}

// After 64 rounds the cache moves to larger memory.
TEST_F(GpuLoops, KeepsALargeDecodersStatesOnTheDevice) {
  for (const bool caches : {true, false}) {
    const Case test = {caches ? "cached" : "steady",
                       {{{1, 64}, {70}}, {{3, 64}, {5}}, {{2, 64}, {1}}},
                       [=](Net& n) { return DecodeWithCache(n, caches, 70); },
                       1e-4};
    ExpectAllOnGpu(test, {kFp32, kUnfused});
    const CompiledGraph compiled(BuildGraph(test), ResolveOptions(kFp32));
    GraphRunner runner(compiled);
    EXPECT_THROW(runner.Run(RandomInputs({{1, 64}, {71}}, 1)), Error);
    EXPECT_EQ(*runner.Run(RandomInputs({{1, 64}, {70}}, 1))[0].data<int64_t>(), 70);
  }
}

// Counts for ever. With `looks_up`, it also indexes a table of 100 with the count.
Values CountForEver(Net& n, bool looks_up) {
  return While(n, {n.Fill({1}, 0, DType::kInt64), n.Fill({1}, 0, DType::kFloat32)}, {},
               [=](Net& m) -> Values {
                 m.set_origin("lookup");
                 return {m.Scalar(1, DType::kBool), m.Binary(Fn::kAdd, m.Input(0), 1),
                         looks_up ? m.Gather(m.Weights({100}), m.Input(0), 0) : m.Input(1)};
               });
}

TEST_F(GpuLoops, StopsAtAFaultOrAtTheTimeLimit) {
  for (const bool looks_up : {true, false}) {
    const Case test = {"endless", {{{1, 2}}}, [=](Net& n) { return CountForEver(n, looks_up); }};
    const CompiledGraph compiled(BuildGraph(test), ResolveOptions(kFp32));
    GraphRunner runner(compiled);
    // The first run launches its kernels one by one, and the third replays a graph.
    for (int run = 0; run < 3; ++run) {
      Limits limits(0, looks_up ? 10 : 0.05);
      const Limits::Scope scope(limits);
      try {
        runner.Run(RandomInputs({{1, 2}}, 1));
        ADD_FAILURE() << "the loop ended";
      } catch (const Error& error) {
        const std::string message = error.what();
        EXPECT_NE(message.find(looks_up ? "lookup: " : "limit"), std::string::npos) << message;
        EXPECT_EQ(message.find("index 100") != std::string::npos, looks_up) << message;
      }
    }
    EXPECT_EQ(*runner.Run(RandomInputs({{1, 1}}, 1))[0].data<int64_t>(), 0);
  }
}

}  // namespace
}  // namespace skiff::testing
