#include "harness.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "api/compiled_graph.h"
#include "runtime/reference_backend.h"

namespace skiff::testing {
namespace {

Tensor Uniform(const Ints& shape, float low, float high, std::mt19937& random) {
  Tensor tensor(DType::kFloat32, shape);
  std::uniform_real_distribution<float> uniform(low, high);
  std::generate_n(tensor.data<float>(), tensor.size(), [&] { return uniform(random); });
  return tensor;
}

// The most GEMMs and convolutions on any path to one of the values.
int GemmDepth(const ir::Graph& graph, const std::vector<Value*>& values) {
  std::map<const ir::Node*, int> depths;
  const auto deepest = [&](const std::vector<Value*>& some) {
    int depth = 0;
    for (const Value* value : some) depth = std::max(depth, depths[value->producer]);
    return depth;
  };
  for (const auto& node : graph.nodes) {
    if (node->is_constant()) continue;
    int depth = deepest(node->inputs);
    if (node->As<ir::Conv>() != nullptr || node->As<ir::MatMul>() != nullptr) depth += 1;
    if (node->As<ir::Attention>() != nullptr) depth += 2;
    if (const ir::Nested* nested = NestedOf(node->op)) {
      for (const auto& inner : nested->graphs) depth += GemmDepth(*inner, inner->outputs);
    }
    depths[node.get()] = depth;
  }
  return deepest(values);
}

}  // namespace

Value* Net::Weights(const Ints& shape, float spread, float center) {
  return Constant(Uniform(shape, center - spread, center + spread, random_));
}

ir::Window Net::WindowOver(const Value* x, const Sliding& sliding) {
  const size_t spatial = sliding.size.size();
  ir::Window window{sliding.size, Ints(spatial, sliding.stride), Ints(spatial, sliding.dilation)};
  for (size_t i = 0; i < spatial; ++i) {
    const int64_t span = (sliding.size[i] - 1) * sliding.dilation + 1;
    const int64_t pad = sliding.pad < 0 ? span / 2 : sliding.pad;
    window.pad_before.emplace_back(pad);
    window.output.push_back(FloorDiv(x->shape[i + 1] + 2 * pad - span, sliding.stride) + 1);
  }
  return window;
}

Value* Net::Conv(Value* x, int64_t channels, int64_t filters, const Sliding& sliding,
                 int64_t groups) {
  Ints shape = {filters, channels / groups};
  shape.insert(shape.end(), sliding.size.begin(), sliding.size.end());
  return Add(ir::Conv{WindowOver(x, sliding), groups},
             {x, Weights(shape, std::sqrt(3.0F * filters / Volume(shape)))});
}

Value* Net::Dense(Value* x, int64_t inputs, int64_t outputs) {
  return Bias(MatMul(x, Weights({inputs, outputs}, std::sqrt(3.0F / inputs))));
}

Value* Net::Relu(Value* x) { return Unary(Fn::kClamp, x, 0, INFINITY); }

Value* Net::Upsample(Value* x, int64_t factor) {
  return Add(ir::Resize{ir::Resize::Filter::kNearest,
                        ir::Resize::Grid::kAsymmetric,
                        {x->shape[1] * factor, x->shape[2] * factor}},
             {x});
}

ir::Graph BuildGraph(const Case& test) {
  ir::Graph graph;
  for (const Ints& shape : test.requests[0])
    graph.AddInput(Format("x{}", graph.inputs.size()), DType::kFloat32, shape);
  Net net(graph, test.seed);
  net.set_origin(test.name);
  for (Value* output : test.build(net)) graph.AddOutput(output);
  return graph;
}

std::vector<Tensor> RandomInputs(const std::vector<Ints>& shapes, uint32_t seed) {
  // With the weights' own seed, the first row would match the first filter, and their large dot
  // product would loosen every relative tolerance.
  std::mt19937 random(~seed);
  std::vector<Tensor> inputs(shapes.size());
  std::ranges::transform(shapes, inputs.begin(),
                         [&](const Ints& shape) { return Uniform(shape, -2, 2, random); });
  return inputs;
}

std::vector<Tensor> RunOn(const runtime::Backend& backend, const ir::Graph& graph,
                          const std::vector<Tensor>& inputs) {
  Ints extents;
  for (const Tensor& input : inputs)
    extents.insert(extents.end(), input.shape().begin(), input.shape().end());
  const int symbols = static_cast<int>(extents.size());
  const runtime::Plan plan(graph, std::vector<const runtime::Backend*>{&backend}, symbols);
  ir::Bindings bindings(*graph.symbols);
  for (int symbol = 0; symbol < symbols; ++symbol) bindings.Set(symbol, extents[symbol]);
  runtime::Workspaces workspaces;
  std::vector<Tensor> outputs;
  runtime::PlanRunner(plan, workspaces).Run(inputs, bindings, outputs, nullptr);
  return outputs;
}

std::vector<Tensor> Interpret(const ir::Graph& graph, const std::vector<Tensor>& inputs) {
  return RunOn(*runtime::MakeReferenceBackend(), graph, inputs);
}

double MagnitudeOf(const Tensor& tensor) {
  double magnitude = 1e-6;
  for (int64_t i = 0; tensor.dtype() == DType::kFloat32 && i < tensor.size(); ++i) {
    const double value = tensor.data<float>()[i];
    if (std::isfinite(value)) magnitude = std::max(magnitude, std::abs(value));
  }
  return magnitude;
}

double RelativeError(const Tensor& expected, const Tensor& actual, double least_magnitude) {
  if (expected.dtype() != actual.dtype() || expected.shape() != actual.shape()) return INFINITY;
  if (expected.dtype() != DType::kFloat32) return HaveSameBits({expected}, {actual}) ? 0 : INFINITY;
  double error = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double want = expected.data<float>()[i];
    const double got = actual.data<float>()[i];
    if (want == got || (std::isnan(want) && std::isnan(got))) continue;
    if (!std::isfinite(want - got)) return INFINITY;
    error = std::max(error, std::abs(want - got));
  }
  return error / std::max(MagnitudeOf(expected), least_magnitude);
}

bool HasGemm(const ir::Graph& graph) { return GemmDepth(graph, graph.outputs) > 0; }

double HalfTolerance(const ir::Graph& graph, size_t output) {
  constexpr double kUnitRoundoff = 0x1p-11;
  // A value that also feeds a GEMM may be stored in fp16, even if no GEMM comes before it.
  return 3 * kUnitRoundoff * std::sqrt(std::max(1, GemmDepth(graph, {graph.outputs[output]})));
}

bool HaveSameBits(const std::vector<Tensor>& a, const std::vector<Tensor>& b) {
  return std::ranges::equal(a, b, [](const Tensor& x, const Tensor& y) {
    return x.shape() == y.shape() && std::memcmp(x.raw(), y.raw(), x.bytes()) == 0;
  });
}

void ExpectRightResults(const Case& test, const std::vector<Options>& settings) {
  const ir::Graph plain = BuildGraph(test);
  std::vector<std::vector<Tensor>> expected;
  expected.reserve(test.requests.size());
  for (const std::vector<Ints>& shapes : test.requests)
    expected.push_back(Interpret(plain, RandomInputs(shapes, test.seed)));

  for (const Options& options : settings) {
    const CompiledGraph compiled(BuildGraph(test), ResolveOptions(options));
    std::string kernels;
    for (const StepInfo& step : compiled.Steps()) kernels += "\n  " + step.kernel;
    SCOPED_TRACE(test.name + kernels);
    const bool half = options.precision != Precision::kFp32 && HasGemm(plain);
    // bf16 has three bits fewer than fp16.
    const double coarseness = options.precision == Precision::kBf16 ? 8 : 1;
    GraphRunner runner(compiled);
    std::vector<Tensor> first;
    for (size_t request = 0; request < expected.size(); ++request) {
      std::vector<Tensor> poison = RandomInputs(test.requests[request], 0);
      for (Tensor& input : poison) std::fill_n(input.data<float>(), input.size(), NAN);
      runner.Run(poison);
      const std::vector<Tensor> actual =
          runner.Run(RandomInputs(test.requests[request], test.seed));
      ASSERT_EQ(actual.size(), expected[request].size());
      for (size_t i = 0; i < actual.size(); ++i) {
        const double tolerance =
            std::max(test.tolerance, half ? coarseness * HalfTolerance(plain, i) : 0);
        // A tiny request may have only sums that cancel, so the first one gives the scale too.
        const double least_magnitude = half ? MagnitudeOf(expected[0][i]) : 0;
        ASSERT_LE(RelativeError(expected[request][i], actual[i], least_magnitude), tolerance)
            << "output " << i << " of request " << request << (half ? ", in half" : "");
      }
      if (request == 0) first = actual;
    }
    EXPECT_TRUE(HaveSameBits(first, runner.Run(RandomInputs(test.requests[0], test.seed))));
  }
}

}  // namespace skiff::testing
