// Builds small graphs, and holds a device's results against the reference kernels'.
#pragma once

#include <functional>
#include <random>
#include <string>
#include <vector>

#include "ir/builder.h"
#include "runtime/backend.h"
#include "skiff/options.h"
#include "skiff/tensor.h"

namespace skiff::testing {

using ir::Fn;
using ir::Value;

// A builder with seeded weights and the layers that tests are made of. Images are channels-last.
class Net : public ir::Builder {
 public:
  Net(ir::Graph& graph, uint32_t seed) : Builder(graph), random_(seed) {}

  std::mt19937& random() { return random_; }
  Value* Input(int index = 0) { return graph().inputs[index].get(); }
  // Uniform in [center - spread, center + spread].
  Value* Weights(const Ints& shape, float spread = 1, float center = 0);

  struct Sliding {
    Ints size;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t pad = -1;  // On both sides; negative is half the window.
  };
  ir::Window WindowOver(const Value* x, const Sliding& sliding);
  // The input has `channels` channels.
  Value* Conv(Value* x, int64_t channels, int64_t filters, const Sliding& sliding,
              int64_t groups = 1);
  Value* Dense(Value* x, int64_t inputs, int64_t outputs);
  Value* Bias(Value* x) { return Binary(Fn::kAdd, x, Weights({x->shape.back().value()})); }
  Value* Relu(Value* x);
  Value* Upsample(Value* x, int64_t factor);

 private:
  std::mt19937 random_;
};

struct Case {
  std::string name;
  // The shapes of the float32 inputs, for each request. The first request's are the declared ones.
  std::vector<std::vector<Ints>> requests;
  std::function<std::vector<Value*>(Net&)> build;
  // The RelativeError that fp32 may have.
  double tolerance = 1e-5;
  uint32_t seed = 1;
};

ir::Graph BuildGraph(const Case& test);
std::vector<Tensor> RandomInputs(const std::vector<Ints>& shapes, uint32_t seed);
// Runs the graph as it is, with no pass.
std::vector<Tensor> RunOn(const runtime::Backend& backend, const ir::Graph& graph,
                          const std::vector<Tensor>& inputs);
// Runs the graph on the reference kernels.
std::vector<Tensor> Interpret(const ir::Graph& graph, const std::vector<Tensor>& inputs);
// The largest finite absolute value.
double MagnitudeOf(const Tensor& tensor);
// The largest error, over the magnitude of `expected` or `least_magnitude`, whichever is greater.
double RelativeError(const Tensor& expected, const Tensor& actual, double least_magnitude = 0);

// Without a GEMM or a convolution, half precision must be as accurate as fp32.
bool HasGemm(const ir::Graph& graph);
// The RelativeError that an output may have in half precision. Rounding to fp16 changes a number by
// at most u = 2^-11 of itself, and a layer does that to both operands and to the stored result.
// Layers err independently, so n GEMMs in a row add in quadrature, to 3u * sqrt(n). bf16 rounds
// eight times as coarsely, and half_test.cc shows that it fails.
double HalfTolerance(const ir::Graph& graph, size_t output);
bool HaveSameBits(const std::vector<Tensor>& a, const std::vector<Tensor>& b);

// Runs each request after one of all NaN, which would show any use of what the memory held before,
// and at the end the first again, which must give the same bits.
void ExpectRightResults(const Case& test, const std::vector<Options>& settings);

// Every kernel of a back end, at awkward sizes.
std::vector<Case> KernelCases();
// The part of KernelCases that has If, While and Recur.
void AddControlFlowCases(std::vector<Case>& cases);
// A graph of layers and shape operators, with the patterns that passes look for and their near
// misses.
Case RandomCase(uint32_t seed);

}  // namespace skiff::testing
