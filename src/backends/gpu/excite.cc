// Matches a squeeze-excite gate, and lays out its weights.
#include "backends/gpu/excite.h"

#include <algorithm>

#include "reference/evaluate.h"

namespace skiff::gpu {
namespace {

using ir::Fn;

// One block of threads reads all the weights, which beyond this takes longer than GEMMs do.
constexpr int64_t kMostWeights = 1 << 16;
constexpr int64_t kMostChannels = 1024;

// Whether the node is a small pointwise layer, all of whose other operands are constants.
bool IsSmallLayer(const ir::Node* node) {
  if (node == nullptr || !ir::IsPointwise(*node) || node->output()->dtype != DType::kFloat32 ||
      node->shape_before_epilogue != node->output()->shape ||
      !std::all_of(node->inputs.begin() + 1, node->inputs.end(),
                   [](const ir::Value* x) { return x->is_constant; })) {
    return false;
  }
  const Ints shape = ir::ToInts(node->inputs[1]->shape);
  return Volume(shape) > 0 && Volume(shape) <= kMostWeights &&
         std::max(shape[0], shape[1]) <= kMostChannels && node->inputs[0]->uses == 1;
}

// A bias is the same for every sample.
bool HasBias(const ir::Node& layer) {
  if (layer.epilogue.empty() || layer.epilogue[0].function.fn != Fn::kAdd) return false;
  const ir::Shape& shape = layer.inputs[layer.epilogue[0].operand]->shape;
  return shape.empty() || ir::Volume(shape) == shape.back();
}

// Returns the node's functions from `first` on, or none unless the kernel has them all.
std::vector<ir::Function> FunctionsOf(const ir::Node& node, size_t first) {
  std::vector<ir::Function> functions;
  const ir::Epilogue ops = ElementwiseOpsOf(node);
  for (const ir::EpilogueOp& op : std::span(ops).subspan(first)) {
    const auto [fn, alpha, beta] = op.function;
    const bool is_known = (fn == Fn::kClamp && alpha <= beta) || fn == Fn::kSwish ||
                          fn == Fn::kHardSwish || fn == Fn::kQuantize;
    if (!is_known || functions.size() == ExciteOp::kMostFunctions) return {};
    functions.push_back(op.function);
  }
  return functions;
}

std::vector<ir::Function> ActivationOf(const ir::Node& layer) {
  return FunctionsOf(layer, HasBias(layer) ? 1 : 0);
}

// A quantised gate has a node between its mean and its first layer.
std::vector<ir::Function> FunctionsBefore(const ir::Node& layer) {
  const ir::Value* x = layer.inputs[0];
  const bool is_map = x->producer != nullptr && x->producer->As<ir::Elementwise>() != nullptr;
  if (!is_map || x->Operand(0)->uses != 1) return {};
  return FunctionsOf(*x->producer, 0);
}

Tensor ByInput(const ir::Node& layer, int64_t spare_rows) {
  const Tensor filters = reference::Evaluate(layer.inputs[1]);
  const int64_t outputs = filters.shape()[0];
  const int64_t inputs = filters.shape()[1];
  Tensor matrix(DType::kFloat32, {inputs + spare_rows, RoundUp(outputs, 4)});
  float* to = matrix.data<float>();
  const float* from = filters.data<float>();
  std::fill_n(to, matrix.size(), 0);
  for (int64_t i = 0; i < filters.size(); ++i)
    to[i % inputs * matrix.shape()[1] + i / inputs] = from[i];
  return matrix;
}

}  // namespace

std::vector<const ir::Node*> NodesOfGate(const runtime::Operation& operation) {
  if (operation.is_copy || !IsSmallLayer(operation.node)) return {};
  const ir::Node* first = operation.node->inputs[0]->producer;
  if (!IsSmallLayer(first) || ActivationOf(*first).empty()) return {};
  std::vector<const ir::Node*> nodes = {first};
  if (!FunctionsBefore(*first).empty()) nodes.insert(nodes.begin(), first->inputs[0]->producer);
  const ir::Value* means = nodes.front()->inputs[0];
  const auto* reduce = means->From<ir::Reduce>();
  if (reduce == nullptr || reduce->kind != ir::Reduce::Kind::kMean || means->rank() != 4 ||
      reduce->axes != ir::Axes{1, 2}) {
    return {};
  }
  nodes.insert(nodes.begin(), means->producer);
  return nodes;
}

ExciteOp DescribeGate(const ir::Node& second_layer) {
  const ir::Node& first = *second_layer.inputs[0]->producer;
  ExciteOp op = {
      ByInput(first, 1),      ByInput(second_layer, 0), second_layer.inputs[1]->shape[0].value(),
      FunctionsBefore(first), ActivationOf(first),      EpilogueOf(second_layer)};
  if (!HasBias(first)) return op;
  const Tensor bias = reference::Evaluate(first.inputs[first.epilogue[0].operand]);
  float* last_row = op.squeeze.data<float>() + op.squeeze.size() - op.squeeze.shape()[1];
  for (int64_t i = 0; i < op.excite.shape()[0]; ++i)
    last_row[i] = bias.data<float>()[i % bias.size()];
  return op;
}

}  // namespace skiff::gpu
