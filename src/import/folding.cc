#include "import/folding.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/check.h"
#include "base/limits.h"
#include "import/constant_slices.h"
#include "import/folding_cost.h"
#include "ir/builder.h"
#include "ir/constant_ids.h"
#include "reference/evaluate.h"

namespace skiff::import {
namespace {

// The fixed allowance of steps covers masks and tables. Dequantising and packing a weight take a
// quarter of the allowance for each of its elements.
constexpr double kAlwaysAllowed = 1 << 29;
constexpr double kAllowedForEachWeight = 256;
// Once the budget is exceeded, a node that takes more than this of its own is the first to go.
constexpr double kStepsOfCheapNode = 1 << 22;
// Slices of a generated constant are computed by themselves if it has more elements than these.
constexpr double kLargeWithinBudget = 1 << 24;
constexpr double kLargeOverBudget = 1 << 18;

double LimitFor(double weights) { return kAlwaysAllowed + kAllowedForEachWeight * weights; }

// Holds how many elements of stored weights each constant derives from, at most.
class WeightsBehind {
 public:
  WeightsBehind(const std::vector<ir::Graph*>& graphs, double all_weights) {
    for (const ir::Graph* graph : graphs) {
      for (const auto& node : graph->nodes) {
        if (!node->is_constant()) continue;
        const auto* constant = node->As<ir::Constant>();
        double count = constant != nullptr && constant->weight >= 0 ? Cells(*node->output()) : 0;
        for (const ir::Value* input : node->inputs) count += Of(*input->producer);
        if (count > 0) counts_[node.get()] = std::min(count, all_weights);
      }
    }
  }

  double Of(const ir::Node& node) const {
    const auto found = counts_.find(&node);
    return found == counts_.end() ? 0 : found->second;
  }

 private:
  std::unordered_map<const ir::Node*, double> counts_;
};

// Sums the work on constants and the packing of weights. With `weights`, what derives from them
// counts once however often it is repeated, as in an unrolled loop.
double StepsAtLoad(const std::vector<ir::Graph*>& graphs, const WeightsBehind* weights = nullptr) {
  ir::ConstantIds ids;
  std::set<std::pair<int, bool>> counted;
  const auto is_new = [&](const ir::Value* value, bool is_packed) {
    return weights == nullptr || weights->Of(*value->producer) == 0 ||
           counted.emplace(ids.Of(value), is_packed).second;
  };
  double steps = 0;
  for (const ir::Graph* graph : graphs) {
    for (const auto& node : graph->nodes) {
      CheckDeadline();
      if (node->is_constant()) {
        if (is_new(node->output(), false)) steps += StepsOf(*node);
      } else if ((node->As<ir::Conv>() != nullptr || node->As<ir::MatMul>() != nullptr) &&
                 node->inputs[1]->is_constant && is_new(node->inputs[1], true)) {
        steps += Cells(*node->inputs[1]);
      }
    }
  }
  return steps;
}

// Leaves the costly constant nodes, and all that follows from them, to the run.
void Defer(ir::Graph& graph, const WeightsBehind& weights, double share) {
  ir::Builder builder(graph);
  for (auto& node : std::exchange(graph.nodes, {})) {
    if (node->is_constant() && node->As<ir::Constant>() == nullptr) {
      const bool follows = !std::ranges::all_of(node->inputs, &ir::Value::is_constant);
      const bool is_costly =
          StepsOf(*node) > share * (kStepsOfCheapNode + kAllowedForEachWeight * weights.Of(*node));
      if (is_costly && !follows && !node->inputs.empty()) {
        // A pass that built this node anew from constants would make it constant again. So its
        // first operand goes through a copy, which no pass looks into.
        ir::Value*& first = node->inputs[0];
        builder.set_origin(node->origin);
        ir::Value* copy = builder.Add(ir::Cast{first->dtype}, {first});
        copy->is_constant = false;
        ++copy->uses;
        --std::exchange(first, copy)->uses;
      }
      for (const auto& output : node->outputs) output->is_constant = !follows && !is_costly;
    }
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace

FoldingBudget::FoldingBudget(const formats::Program& program) {
  for (const formats::Variable& variable : program.variables) {
    if (variable.weight) weights_ += Volume(variable.weight->shape);
  }
}

Tensor FoldingBudget::Evaluate(const ir::Value* constant) {
  spent_ += CostToEvaluate(constant).steps;
  Check(spent_ <= LimitFor(weights_),
        "the model's shapes take {:.3g} steps to compute; the limit for its weights is {:.3g}",
        spent_, LimitFor(weights_));
  return reference::Evaluate(constant);
}

void FoldingBudget::Fit(ir::Graph& graph) const {
  const std::vector<ir::Graph*> graphs = ir::AllGraphs(graph);
  const double limit = LimitFor(weights_);
  const double steps = StepsAtLoad(graphs);
  if (steps <= kLargeWithinBudget) return;

  const double large = steps > limit ? kLargeOverBudget : kLargeWithinBudget;
  // An inner graph comes before the one that owns it, which could drop it.
  for (ir::Graph* each : graphs | std::views::reverse) {
    const WeightsBehind weights({each}, weights_);
    NarrowSlicedConstants(*each, [&](const ir::Value& constant) {
      return Cells(constant) > std::max(large, 4 * weights.Of(*constant.producer));
    });
  }
  if (steps <= limit) return;

  const std::vector<ir::Graph*> narrowed = ir::AllGraphs(graph);
  const WeightsBehind weights(narrowed, weights_);
  // By the last round, only the weights themselves are left.
  for (int round = 0; round < 24 && StepsAtLoad(narrowed, &weights) > limit; ++round) {
    for (ir::Graph* each : narrowed) Defer(*each, weights, std::pow(0.25, round));
  }
}

}  // namespace skiff::import
