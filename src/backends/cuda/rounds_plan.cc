// Cuts a loop's body at its branches, and finds the states that can grow in place.
#include "backends/cuda/rounds_plan.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "base/dtype.h"
#include "reference/evaluate.h"
#include "reference/kernels.h"

namespace skiff::cuda {
namespace {

using ir::Dim;
using ir::Fn;
using ir::Node;
using ir::Value;
using Stage = RoundsPlan::Stage;

// A growing state moves to larger memory once in this many indices.
constexpr int64_t kGrowthStep = 128;

// Returns the one integer or bool in x, if it is an extent, a constant, or a comparison of those.
std::optional<Dim> AsDim(const Value* x) {
  if (x->producer == nullptr || ir::Volume(x->shape) != 1) return {};
  if (x->is_constant && IsIndex(x->dtype)) return reference::ToInts(reference::Evaluate(x))[0];
  if (const auto* extents = x->From<ir::Extents>()) return extents->elements[0];
  if (x->From<ir::Reshape>() != nullptr) return AsDim(x->Operand(0));
  const auto* op = x->From<ir::Elementwise>();
  if (op == nullptr || !IsComparison(op->function.fn)) return {};
  const std::optional<Dim> a = AsDim(x->Operand(0));
  const std::optional<Dim> b = a ? AsDim(x->Operand(1)) : a;
  // The difference from a huge constant could overflow.
  const auto is_modest = [](const Dim& dim) {
    return dim.Typical() > INT32_MIN && dim.Typical() < INT32_MAX;
  };
  if (!b || !is_modest(*a) || !is_modest(*b)) return {};
  if (op->function.fn == Fn::kLess) return IfNegative(*a - *b, 1, 0);
  return IfNegative(*b - *a, 0, op->function.fn == Fn::kEqual ? IfNegative(*a - *b, 0, 1) : 1);
}

// Returns the values that a node needs on the device.
std::span<Value* const> NeededBy(const Node& node) {
  const bool is_decided = node.As<ir::If>() != nullptr && AsDim(node.inputs[0]);
  return std::span(node.inputs).subspan(is_decided ? 1 : 0);
}

class Planner {
 public:
  Planner(RoundsPlan& plan, const ir::Graph& body, const Options& options)
      : plan_(plan), body_(body), options_(options) {
    for (const auto& input : body.inputs) SlotOf(input.get());
  }

  RoundsPlan::Block PlanBlock(const ir::Graph& graph, int bound_symbols) {
    RoundsPlan::Block block;
    std::vector<ir::Requirement> unchecked = graph.requirements.all();
    for (const runtime::Partition& piece : Cut(graph)) {
      const auto* choice = piece.nodes[0]->As<ir::If>();
      Stage stage =
          choice != nullptr ? PlanIf(*piece.nodes[0], bound_symbols) : PlanPartition(piece);
      const auto later = std::ranges::stable_partition(unchecked, [&](const ir::Requirement& r) {
        return std::max(r.actual.NewestSymbol(), r.expected.NewestSymbol()) < bound_symbols;
      });
      stage.requirements.assign(unchecked.begin(), later.begin());
      unchecked.erase(unchecked.begin(), later.begin());
      block.stages.push_back(std::move(stage));
      if (choice != nullptr) bound_symbols = std::max(bound_symbols, choice->end_symbol);
    }
    block.last_requirements = std::move(unchecked);
    for (const Value* output : graph.outputs) block.outputs.push_back(SlotOf(output));
    return block;
  }

 private:
  int SlotOf(const Value* value) {
    const auto [entry, is_new] = slots_.try_emplace(value, plan_.slots);
    if (is_new && value->is_constant) plan_.constants[plan_.slots] = reference::Evaluate(value);
    plan_.slots += is_new ? 1 : 0;
    return entry->second;
  }

  // Each If is a piece of its own. This goes backwards, to drop what only a decided condition
  // needs.
  static std::vector<runtime::Partition> Cut(const ir::Graph& graph) {
    std::vector<runtime::Partition> pieces;
    std::set<const Value*> needed_later(graph.outputs.begin(), graph.outputs.end());
    std::set<const Value*> needed = needed_later;
    for (const auto& node : std::views::reverse(graph.nodes)) {
      const bool branches = node->As<ir::If>() != nullptr;
      const auto is_needed = [&](const auto& output) { return needed.contains(output.get()); };
      if (node->is_constant() || !(branches || std::ranges::any_of(node->outputs, is_needed)))
        continue;
      if (pieces.empty() || branches || pieces.back().nodes[0]->As<ir::If>() != nullptr) {
        pieces.emplace_back();
        needed_later = needed;
      }
      runtime::Partition& piece = pieces.back();
      piece.nodes.push_back(node.get());
      for (const auto& output : node->outputs) {
        std::erase(piece.inputs, output.get());
        if (needed_later.contains(output.get())) piece.outputs.push_back(output.get());
      }
      for (const Value* input : NeededBy(*node)) {
        needed.insert(input);
        if (!input->is_constant && std::ranges::count(piece.inputs, input) == 0)
          piece.inputs.push_back(input);
      }
    }
    for (runtime::Partition& piece : pieces) std::ranges::reverse(piece.nodes);
    std::ranges::reverse(pieces);
    return pieces;
  }

  Stage PlanIf(const Node& node, int bound_symbols) {
    const ir::If& choice = *node.As<ir::If>();
    Stage stage = {.condition = AsDim(node.inputs[0]),
                   .extents = {choice.shapes, choice.first_symbol}};
    if (!stage.condition) stage.inputs = {SlotOf(node.inputs[0])};
    auto operand = node.inputs.begin() + 1;
    for (const auto& branch : choice.graphs) {
      for (const auto& input : branch->inputs) slots_[input.get()] = SlotOf(*operand++);
      stage.branches.push_back(PlanBlock(*branch, bound_symbols));
    }
    for (const auto& output : node.outputs) stage.outputs.push_back(SlotOf(output.get()));
    return stage;
  }

  Stage PlanPartition(runtime::Partition piece) {
    Stage stage = {.partition = static_cast<int>(plan_.partitions.size())};
    for (size_t state = 0; state + 1 < body_.outputs.size(); ++state)
      TryGrowth(body_.inputs[state].get(), body_.outputs[state + 1], piece, stage);
    for (const Value* input : piece.inputs) stage.inputs.push_back(SlotOf(input));
    for (const Value* output : piece.outputs) stage.outputs.push_back(SlotOf(output));
    stage.growths = piece.growths;
    plan_.partitions.emplace_back(piece, options_);
    return stage;
  }

  // Its rows then have gaps between them, so only this partition may read the state.
  static void TryGrowth(const Value* state, const Value* next, runtime::Partition& piece,
                        Stage& stage) {
    const auto* concat = next->From<ir::Concat>();
    const auto input = std::ranges::find(piece.inputs, state);
    const auto output = std::ranges::find(piece.outputs, next);
    if (concat == nullptr || next->Operand(0) != state || input == piece.inputs.end() ||
        output == piece.outputs.end()) {
      return;
    }
    int64_t uses_elsewhere = state->uses + next->uses;
    for (const Node* node : piece.nodes)
      uses_elsewhere -=
          std::ranges::count(node->inputs, state) + std::ranges::count(node->inputs, next);
    if (uses_elsewhere != 1) return;
    const Dim& extent = next->shape[concat->axis];
    piece.growths.push_back({static_cast<int>(input - piece.inputs.begin()),
                             static_cast<int>(output - piece.outputs.begin()), concat->axis,
                             ir::CeilDiv(extent, kGrowthStep) * kGrowthStep});
    stage.grown_extents.push_back(extent);
  }

  RoundsPlan& plan_;
  const ir::Graph& body_;
  const Options& options_;
  std::map<const Value*, int> slots_;
};

}  // namespace

bool RoundsPlan::Covers(const ir::Graph& body) {
  return std::ranges::all_of(body.nodes, [](const std::unique_ptr<Node>& node) {
    if (const auto* choice = node->As<ir::If>())
      return Covers(*choice->graphs[0]) && Covers(*choice->graphs[1]);
    return node->is_constant() || (NestedOf(node->op) == nullptr && CanLower(*node));
  });
}

RoundsPlan::RoundsPlan(const ir::While& loop, int bound_symbols, const Options& options)
    : device(options.gpu), states{loop.shapes, loop.first_symbol} {
  body = Planner(*this, *loop.graphs[0], options).PlanBlock(*loop.graphs[0], bound_symbols);
}

}  // namespace skiff::cuda
