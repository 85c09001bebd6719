// Orders the nodes so that large values live briefly: a node that shrinks its input runs as soon as
// it can, and one that does not waits until it is needed. That saves memory, and makes neighbours
// of the steps that a back end can run together.
#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "passes/passes.h"
#include "passes/patterns.h"

namespace skiff::passes {
namespace {

using Nodes = std::vector<std::unique_ptr<Node>>;

bool BindsSymbols(const Node& node) {
  return node.As<ir::ReadExtents>() != nullptr || NestedOf(node.op) != nullptr;
}

// Constants stay where they are, and so do the nodes that bind symbols or have several results.
bool IsFixed(const Node& node) {
  return node.outputs.size() != 1 || node.is_constant() || BindsSymbols(node);
}

double TypicalSize(const Value* value) {
  double size = value->is_constant ? 0 : 1;
  for (const ir::Dim& extent : value->shape) size *= static_cast<double>(extent.Typical());
  return size;
}

bool Shrinks(const Node& node) {
  return std::ranges::any_of(node.inputs, [&](const Value* x) {
    return TypicalSize(x) >= 1.5 * TypicalSize(node.output());
  });
}

class Scheduler {
 public:
  explicit Scheduler(Nodes nodes) : nodes_(std::move(nodes)), missing_(nodes_.size()) {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      for (const Value* input : nodes_[i]->inputs) {
        if (!index_.contains(input->producer)) continue;
        readers_[input->producer].push_back(i);
        ++missing_[i];
      }
      index_[nodes_[i].get()] = i;
    }
  }

  Nodes Run() {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (nodes_[i] && nodes_[i]->is_constant()) Emit(i);
    }
    for (size_t i = 0; i < nodes_.size(); ++i) {
      // A node may use the symbols that were bound before it, so none moves up past such a node.
      if (i >= horizon_) {
        for (horizon_ = i;
             horizon_ < nodes_.size() && !(nodes_[horizon_] && BindsSymbols(*nodes_[horizon_]));)
          ++horizon_;
      }
      if (nodes_[i] && !Waits(*nodes_[i])) Demand(i);
    }
    for (size_t i = 0; i < nodes_.size(); ++i) Demand(i);
    return std::move(order_);
  }

 private:
  // Tells whether a node is delayed until its result is needed. One with a small result is not:
  // that costs nothing to keep, and the node would only come between two large steps.
  static bool Waits(const Node& node) {
    constexpr double kSmall = 4096;
    return !IsFixed(node) && node.output()->uses == 1 && !Shrinks(node) &&
           TypicalSize(node.output()) > kSmall;
  }

  // Emits the node after the delayed nodes that it needs, the smallest operand first.
  void Demand(size_t root) {
    // Each entry has a node, and whether its operands have been put on the stack.
    for (std::vector<std::pair<size_t, bool>> stack = {{root, false}}; !stack.empty();) {
      const size_t i = stack.back().first;
      if (!nodes_[i] || std::exchange(stack.back().second, true)) {
        stack.pop_back();
        if (nodes_[i]) Emit(i);
        continue;
      }
      std::multimap<double, size_t> due;
      for (const Value* input : nodes_[i]->inputs) {
        const auto producer = index_.find(input->producer);
        if (producer != index_.end() && nodes_[producer->second])
          due.emplace(TypicalSize(input), producer->second);
      }
      for (auto next = due.rbegin(); next != due.rend(); ++next)
        stack.emplace_back(next->second, false);
    }
  }

  // Emits the node, and then those that it makes ready and that shrink their input.
  void Emit(size_t first) {
    std::vector<size_t> queue = {first};
    for (size_t next = 0; next < queue.size(); ++next) {
      const Node* node = order_.emplace_back(std::move(nodes_[queue[next]])).get();
      for (size_t reader : readers_[node]) {
        if (--missing_[reader] == 0 && reader < horizon_ && !IsFixed(*nodes_[reader]) &&
            Shrinks(*nodes_[reader]))
          queue.push_back(reader);
      }
    }
  }

  Nodes nodes_;  // A node is null here once it has been emitted.
  Nodes order_;
  std::unordered_map<const Node*, size_t> index_;
  std::unordered_map<const Node*, std::vector<size_t>> readers_;
  std::vector<int> missing_;  // This counts the inputs of each node that are yet to be emitted.
  size_t horizon_ = 0;
};

}  // namespace

void OrderNodes(ir::Graph& graph) { graph.nodes = Scheduler(std::move(graph.nodes)).Run(); }

}  // namespace skiff::passes
