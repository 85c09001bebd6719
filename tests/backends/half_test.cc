// Shows that the tolerance for half precision tells fp16 from bf16.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "backends/cpu/backend.h"
#include "harness.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace skiff::testing {
namespace {

// How many bits each type has in its significand.
constexpr int kFp32Bits = 24;
constexpr int kFp16Bits = 11;
constexpr int kBf16Bits = 8;

// Rounds to nearest by Veltkamp's splitting, which leaves the exponent's range as it is.
Value* Rounded(ir::Builder& b, Value* x, int bits) {
  Value* scaled = b.Binary(Fn::kMul, x, std::ldexp(1.0, kFp32Bits - bits) + 1);
  return b.Binary(Fn::kSub, scaled, b.Binary(Fn::kSub, scaled, x));
}

// Runs the first request in fp32, but with both operands of each GEMM and convolution rounded.
std::vector<Tensor> RunWithOperandsOf(int bits, const Case& test) {
  ir::Graph graph = BuildGraph(test);
  for (ir::Graph* each : ir::AllGraphs(graph)) {
    passes::Rewrite(*each, [&](ir::Builder& b, const ir::Node& node) -> Value* {
      const bool is_gemm = node.As<ir::Conv>() != nullptr || node.As<ir::MatMul>() != nullptr;
      if (!is_gemm || bits == kFp32Bits) return nullptr;
      return b.Add(node.op, {Rounded(b, node.inputs[0], bits), Rounded(b, node.inputs[1], bits)});
    });
  }
  passes::RunPasses(graph, false);
  return RunOn(*cpu::MakeBackend(1, Precision::kFp32), graph,
               RandomInputs(test.requests[0], test.seed));
}

TEST(HalfTolerance, PassesFp16AndFailsBf16) {
  int count = 0;
  for (const Case& test : KernelCases()) {
    const ir::Graph graph = BuildGraph(test);
    // In these, bf16 holds the operands exactly, or there are no operands.
    if (!HasGemm(graph) || test.name.starts_with("quantized") || test.name == "padding_of_nothing")
      continue;
    const std::vector<Tensor> exact = RunWithOperandsOf(kFp32Bits, test);
    const auto share_of_tolerance = [&](int bits) {
      const std::vector<Tensor> rounded = RunWithOperandsOf(bits, test);
      double worst = 0;
      for (size_t i = 0; i < exact.size(); ++i)
        worst = std::max(worst, RelativeError(exact[i], rounded[i]) / HalfTolerance(graph, i));
      return worst;
    };
    EXPECT_LE(share_of_tolerance(kFp16Bits), 1) << test.name;
    // A single weight happens to round well, and attention averages the errors of its operands.
    if (test.name == "dense_1to1" || test.name == "while_with_a_growing_cache") continue;
    EXPECT_GT(share_of_tolerance(kBf16Bits), 1) << test.name;
    ++count;
  }
  EXPECT_GT(count, 50);
}

}  // namespace
}  // namespace skiff::testing
