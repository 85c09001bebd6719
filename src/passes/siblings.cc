// Merges the MatMuls that read one input, such as the projections to queries, keys and values. As
// one GEMM they read the input once, in one kernel call, and their results are views.
#include <algorithm>
#include <unordered_map>

#include "passes/passes.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"

namespace skiff::passes {
namespace {

struct Family {
  std::vector<const Value*> results;
  std::vector<Layer> layers;
  Value* merged = nullptr;
};

// Builds one MatMul for the whole family. Constants can be moved anywhere in the graph, so the
// weights of a later sibling are available at an earlier one.
Value* MergedMatMul(Builder& b, Value* input, const Family& family) {
  std::vector<Value*> weights;
  std::vector<Value*> biases;
  for (const Layer& layer : family.layers) {
    const ir::Dim& width = layer.weights()->shape[1];
    weights.push_back(layer.weights());
    biases.push_back(
        layer.bias == nullptr
            ? b.Fill({width}, 0, DType::kFloat32)
            : b.Expand(b.Reshape(layer.bias, {ir::Volume(layer.bias->shape)}), {width}));
  }
  return AddBias(b, b.MatMul(input, b.Concat(weights, 1)), b.Concat(biases, 0));
}

}  // namespace

void MergeSiblings(ir::Graph& graph) {
  // Only a result that is reshaped, as when it is split into heads, is merged. Any other could have
  // taken an epilogue instead.
  std::unordered_map<const Value*, Family> families;
  for (const auto& node : graph.nodes) {
    if (node->As<ir::Reshape>() == nullptr || node->inputs[0]->uses > 1) continue;
    const auto layer = FromLayer(node->inputs[0]);
    if (!layer || layer->conv() != nullptr) continue;
    Family& family = families[layer->input()];
    family.results.push_back(node->inputs[0]);
    family.layers.push_back(*layer);
  }
  // This maps each member to its family, and to the column at which it starts in the merged result.
  std::unordered_map<const Value*, std::pair<Family*, ir::Dim>> family_of;
  for (auto& [input, family] : families) {
    if (family.results.size() < 2) continue;
    ir::Dim start;
    for (const Value* result : family.results) {
      family_of[result] = {&family, start};
      start = start + result->shape.back();
    }
  }
  if (family_of.empty()) return;

  std::ranges::stable_partition(graph.nodes, &Node::is_constant);
  Rewrite(graph, [&](Builder& b, const Node& node) -> Value* {
    const auto found = family_of.find(node.output());
    if (found == family_of.end()) return nullptr;
    Family& family = *found->second.first;
    if (family.merged == nullptr)
      family.merged = MergedMatMul(b, FromLayer(node.output())->input(), family);
    return b.Slice(family.merged, -1, found->second.second, node.output()->shape.back());
  });
}

}  // namespace skiff::passes
