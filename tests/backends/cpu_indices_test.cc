// The CPU's kernels for masks, indices and NMS, which must give the reference's very bits.
#include <gmock/gmock.h>

#include <cmath>

#include "api/compiled_graph.h"
#include "backends/cpu/backend.h"
#include "harness.h"

namespace skiff::testing {
namespace {

using Values = std::vector<Value*>;

void ExpectSameBits(const Case& test, const std::vector<Tensor>& inputs) {
  const ir::Graph graph = BuildGraph(test);
  for (int threads : {1, 3}) {
    EXPECT_TRUE(HaveSameBits(Interpret(graph, inputs),
                             RunOn(*cpu::MakeBackend(threads, Precision::kFp32), graph, inputs)))
        << test.name << " on " << threads;
  }
}

Value* Integers(Net& n, Value* x, double factor, DType dtype) {
  return n.Cast(n.Binary(Fn::kMul, x, factor), dtype);
}

TEST(Cpu, RunsMasksAndIndicesAsTheReferenceDoes) {
  // Rows are shorter than a block, longer than one, and single elements.
  const Case test{
      "masks",
      {{{7, 1500, 3}, {7, 1, 3}, {1, 1500, 1}},
       {{3, 5, 2501}, {3, 1, 2501}, {1, 5, 1}},
       {{1, 1, 1}, {1, 1, 1}, {1, 1, 1}}},
      [](Net& n) -> Values {
        Value* x = n.Input(0);
        Value* less = n.Binary(Fn::kLess, x, n.Input(1));
        Value* at_most = n.Binary(Fn::kLessEqual, n.Input(2), n.Input(1));
        Values results = {n.Binary(Fn::kAnd, less, at_most), n.Binary(Fn::kOr, less, at_most),
                          n.Cast(n.Binary(Fn::kXor, less, at_most), DType::kFloat32),
                          n.Apply({Fn::kSelect}, {less, n.Input(2), x})};
        for (DType dtype : {DType::kInt32, DType::kInt64}) {
          Value* large = Integers(n, x, 1e18, dtype);
          Value* small = Integers(n, n.Input(2), 100, dtype);
          for (Fn fn : {Fn::kAdd, Fn::kSub, Fn::kMul})
            results.push_back(n.Binary(fn, large, small));
          results.push_back(n.Binary(Fn::kEqual, Integers(n, x, 100, dtype), small));
          results.push_back(n.Cast(n.Apply({Fn::kSelect}, {at_most, small, large}), DType::kInt8));
        }
        return results;
      }};
  for (const std::vector<Ints>& shapes : test.requests) {
    std::vector<Tensor> inputs = RandomInputs(shapes, 1);
    inputs[1].data<float>()[0] = NAN;
    ExpectSameBits(test, inputs);
  }
  for (const StepInfo& step : CompiledGraph(BuildGraph(test), ResolveOptions({})).Steps())
    EXPECT_THAT(step.kernel, ::testing::Not(::testing::HasSubstr("naive")));
}

TEST(Cpu, GathersAsTheReferenceDoes) {
  const auto reaching = [](double reach) {
    return Case{"gather", {{{9, 11, 13}, {50, 7}}}, [=](Net& n) {
                  Values results;
                  Value* x = n.Unary(Fn::kClamp, n.Input(1), -1, 1);
                  for (DType dtype : {DType::kInt32, DType::kInt64}) {
                    for (int axis = 0; axis < 3; ++axis) {
                      results.push_back(n.Gather(Integers(n, n.Input(0), 1e6, dtype),
                                                 Integers(n, x, reach, dtype), axis));
                    }
                  }
                  return results;
                }};
  };
  const std::vector<Tensor> inputs = RandomInputs(reaching(0).requests[0], 1);
  ExpectSameBits(reaching(8.9), inputs);
  EXPECT_THAT(
      [&] { RunOn(*cpu::MakeBackend(3, Precision::kFp32), BuildGraph(reaching(40)), inputs); },
      ::testing::ThrowsMessage<Error>(::testing::HasSubstr("out of range")));
}

TEST(Cpu, RunsNmsAsTheReferenceDoes) {
  std::vector<ir::Op> ops;
  for (const ir::Nms& limits :
       {ir::Nms{-1, 0.1F, 400, 0.5F, 1, 100, true}, ir::Nms{1, -2, -1, 0.7F, 0.9F, -1, false},
        ir::Nms{-1, 3, 7, 0.1F, 1, 500, true}, ir::Nms{0, 5, 10, 0.3F, 1, 0, true},
        ir::Nms{-1, -9, -1, 0.5F, 1, 30, true}}) {
    ops.insert(ops.end(), {limits, ir::MatrixNms{limits, -3}, ir::MatrixNms{limits, 6, true}});
  }
  for (const ir::Op& nms : ops) {
    const Case test{"nms",
                    {{{2, 700, 4}, {2, 5, 700}},
                     {{1, 64, 4}, {1, 2, 64}},
                     {{1, 1, 4}, {1, 1, 1}},
                     {{1, 0, 4}, {1, 3, 0}}},
                    [=](Net& n) -> Values {
                      Value* corner = n.Binary(Fn::kMul, n.Slice(n.Input(0), 2, 0, 2), 4);
                      Value* size = n.Unary(Fn::kAbs, n.Slice(n.Input(0), 2, 2, 2));
                      Value* boxes = n.Concat({corner, n.Binary(Fn::kAdd, corner, size)}, 2);
                      // The scores are coarse, so that many tie.
                      Value* scores = n.Unary(Fn::kFloor, n.Binary(Fn::kMul, n.Input(1), 16));
                      const ir::Node* node = n.AddNode(nms, {boxes, scores});
                      return {node->output(0), node->output(1), node->output(2)};
                    }};
    for (const std::vector<Ints>& shapes : test.requests) {
      std::vector<Tensor> inputs = RandomInputs(shapes, 1);
      for (int64_t i = 5; i < inputs[1].size(); i += 97)
        inputs[1].data<float>()[i] = i % 2 == 0 ? NAN : INFINITY;
      ExpectSameBits(test, inputs);
    }
  }
}

}  // namespace
}  // namespace skiff::testing
