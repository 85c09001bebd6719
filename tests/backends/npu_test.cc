// The NPU module. With no NPU, SKIFF_OPENVINO_DEVICE=CPU runs it on OpenVINO's CPU device.
#include <gtest/gtest.h>

#include <algorithm>
#include <thread>

#include "api/compiled_graph.h"
#include "harness.h"
#include "needs.h"

namespace skiff::testing {
namespace {

using Devices = std::vector<std::string>;
using Values = std::vector<Value*>;

Options OnNpu() { return {.device = Device::kNpu}; }

class Npu : public ::testing::Test {
  void SetUp() override { SKIFF_NEEDS("npu"); }
};

std::vector<std::string> DevicesOf(const Case& test, const Options& options) {
  std::vector<std::string> devices;
  for (const StepInfo& step : CompiledGraph(BuildGraph(test), ResolveOptions(options)).Steps()) {
    if (devices.empty() || devices.back() != step.device) devices.push_back(step.device);
  }
  return devices;
}

// OpenVINO lacks the sine here, and OpenCL the running sum.
Case Mixed() {
  return {"mixed", {{{3, 8}}, {{5, 8}}}, [](Net& n) -> Values {
            Value* x = n.Unary(Fn::kSin, n.Dense(n.Input(), 8, 8));
            return {n.Dense(n.Add(ir::Scan{ir::Reduce::Kind::kSum, 1}, {x}), 8, 4)};
          }};
}

TEST_F(Npu, MatchesTheReference) {
  for (Case& test : KernelCases()) {
    test.tolerance = std::max(test.tolerance, 1e-5);  // The vendor's functions are its own.
    ExpectRightResults(test, {OnNpu()});
  }
}

TEST_F(Npu, TakesWhatItSupportsWhereverItIsListed) {
  const Options last = {.places = {{Device::kCpu}, {Device::kNpu}}};
  EXPECT_EQ(DevicesOf(Mixed(), last), (Devices{"npu", "cpu", "npu"}));
  ExpectRightResults(Mixed(), {last});
}

TEST_F(Npu, SharesAGraphWithOpenClAndTheCpu) {
  SKIFF_NEEDS("opencl");
  const Options all = {.places = {{Device::kOpenCl}, {Device::kCpu}, {Device::kNpu}}};
  EXPECT_EQ(DevicesOf(Mixed(), all), (Devices{"npu", "opencl", "cpu", "npu"}));
  ExpectRightResults(Mixed(), {all});
}

TEST_F(Npu, ServesMoreShapesThanItKeepsOnSeveralThreads) {
  const CompiledGraph compiled(BuildGraph(Mixed()), ResolveOptions(OnNpu()));
  const auto serve = [&](int64_t first_rows) {
    const ir::Graph plain = BuildGraph(Mixed());
    GraphRunner runner(compiled);
    for (int64_t turn = 0; turn < 12; ++turn) {
      const std::vector<Tensor> input = RandomInputs({{first_rows + turn % 10, 8}}, 1);
      EXPECT_LE(RelativeError(Interpret(plain, input)[0], runner.Run(input)[0]), 1e-5);
    }
  };
  const std::jthread other(serve, 4);
  serve(1);
}

}  // namespace
}  // namespace skiff::testing
