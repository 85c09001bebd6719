#include "passes/rewrite.h"

#include <unordered_map>
#include <utility>

#include "base/limits.h"

namespace skiff::passes {
namespace {

// Takes back the uses of an unneeded node, and of the nodes that only it needed.
void Release(ir::Node* node) {
  std::vector<ir::Node*> unneeded = {node};
  while (!unneeded.empty()) {
    node = unneeded.back();
    unneeded.pop_back();
    for (ir::Value* input : std::exchange(node->inputs, {})) {
      // A constant may belong to an outer graph, and waits for RemoveUnusedNodes.
      if (--input->uses == 0 && !input->is_constant && input->producer != nullptr &&
          !input->producer->IsNeeded()) {
        unneeded.push_back(input->producer);
      }
    }
  }
}

}  // namespace

bool Rewrite(ir::Graph& graph, const Rule& rule) {
  ir::Builder builder(graph);
  std::unordered_map<const ir::Value*, ir::Value*> replacements;
  const auto replace = [&](std::vector<ir::Value*>& values) {
    for (ir::Value*& value : values) {
      if (const auto found = replacements.find(value); found != replacements.end())
        value = found->second;
    }
  };
  for (auto& owned : std::exchange(graph.nodes, {})) {
    ir::Node& node = *graph.nodes.emplace_back(std::move(owned));
    replace(node.inputs);
    if (node.outputs.size() != 1 || node.is_constant()) continue;
    CheckDeadline();
    builder.set_origin(node.origin);
    const size_t first_added = graph.nodes.size();
    ir::Value* replacement = rule(builder, node);
    if (replacement == nullptr || replacement == node.output()) continue;
    replacements[node.output()] = replacement;
    replacement->uses += std::exchange(node.output()->uses, 0);
    Release(&node);
    // The builder may have looked through a value that the rule made, as when transposes cancel.
    for (size_t i = graph.nodes.size(); i-- > first_added;) {
      if (!graph.nodes[i]->is_constant() && !graph.nodes[i]->IsNeeded())
        Release(graph.nodes[i].get());
    }
  }
  replace(graph.outputs);
  graph.RemoveUnusedNodes();
  return !replacements.empty();
}

}  // namespace skiff::passes
