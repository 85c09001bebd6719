// Imports branches and loops. Paddle's blocks assign to the variables around them. Here each block
// becomes a closed graph, with those variables as its results.
#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <unordered_set>

#include "import/op.h"

namespace skiff::import {
namespace {

const formats::Block& BlockOf(const Op& op, size_t index) {
  Check(index < op.source().blocks.size(), "it lacks a block");
  return op.scope().program().blocks[op.source().blocks[index]];
}

Expr Condition(const Expr& x) { return x.Reshape({}).Cast(DType::kBool); }

// This is a variable's content as it enters or leaves a graph. A tensor has one part, a packed
// array has two, and a variable that holds nothing yet has none.
struct Crossing {
  std::vector<Expr> parts;
  bool holds_scalars = false;

  static Crossing Of(Scope& scope, int variable) {
    if (!scope.IsSet(variable)) return {};
    const Content& content = scope.Read(variable);
    if (!content.array) return {{content.tensor}};
    const TensorArray array = content.array->Packed();
    if (!array.is_packed()) return {};
    return {{array.rows, array.ends}, array.holds_scalars};
  }

  void WriteTo(Scope& scope, int variable) const {
    if (parts.size() == 1) scope.Write(variable, {parts[0]});
    if (parts.size() == 2)
      scope.Write(variable, {.array = TensorArray{{}, parts[0], parts[1], holds_scalars}});
  }

  bool HasTypesOf(const Crossing& other) const {
    return std::ranges::equal(parts, other.parts, [](const Expr& a, const Expr& b) {
      return a.dtype() == b.dtype() && a.rank() == b.rank();
    });
  }

  // Paddle's tracer fills a variable that is not set yet with a placeholder, which has at most one
  // element and may be of any type.
  bool IsStandIn() const {
    return parts.empty() || (parts.size() == 1 && (parts[0].size() == 1 || parts[0].size() == 0));
  }

  // Replaces a placeholder with one that has the types of `real`, in the graph of `builder`.
  void Imitate(const Crossing& real, ir::Builder& builder) {
    Check(IsStandIn(), "a variable changes its element type or its number of axes");
    if (parts.size() == 1 && real.parts.size() == 1 && parts[0].size() == 1 &&
        real.parts[0].size() == 1) {
      parts[0] = parts[0].Reshape(real.parts[0].shape()).Cast(real.parts[0].dtype());
      return;
    }
    parts.clear();
    holds_scalars = real.holds_scalars;
    for (const Expr& part : real.parts) {
      Shape shape = part.shape();
      for (Dim& extent : shape) extent = extent.is_constant() ? extent : 0;
      if (real.parts.size() == 2) shape[0] = 0;
      parts.emplace_back(builder, builder.Fill(shape, 0, part.dtype()));
    }
  }
};

Dim NewExtent(const Op& op, const Dim& like) {
  ir::Symbols& symbols = *op.builder().graph().symbols;
  return symbols.New(Format("n{}", symbols.count()), std::max<int64_t>(like.Typical(), 1));
}

int SymbolCount(const Op& op) { return op.builder().graph().symbols->count(); }

// ---- Branches

using Branch = std::function<void(Scope&)>;

// Emits both branches, and gives each of `variables` the value from the one that is taken.
void EmitBoth(Op& op, const Expr& condition, const std::array<Branch, 2>& branches,
              const std::vector<int>& variables) {
  ir::If choice;
  choice.first_symbol = SymbolCount(op);
  std::deque<Subgraph> graphs;
  std::deque<Scope> scopes;
  for (const Branch& branch : branches)
    branch(scopes.emplace_back(op.scope(), graphs.emplace_back(op.builder()), /*is_loop=*/false));

  std::vector<Crossing> results;
  std::array<std::vector<Expr>, 2> outputs;
  for (int variable : variables) {
    std::array sides = {Crossing::Of(scopes[0], variable), Crossing::Of(scopes[1], variable)};
    if (!sides[0].HasTypesOf(sides[1])) {
      const size_t real = sides[0].parts.empty() || (!sides[1].IsStandIn()) ||
                          (!sides[1].parts.empty() && sides[0].IsStandIn() &&
                           sides[0].parts[0].dtype() == DType::kFloat64);
      sides[1 - real].Imitate(sides[real], graphs[1 - real].builder());
    }
    for (size_t i = 0; i < sides[0].parts.size(); ++i) {
      Shape& shape = choice.shapes.emplace_back(sides[0].parts[i].shape());
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const Dim& other = sides[1].parts[i].shape()[axis];
        if (shape[axis] != other) shape[axis] = NewExtent(op, ir::Max(shape[axis], other));
      }
      for (int side : {0, 1}) outputs[side].push_back(sides[side].parts[i]);
    }
    results.push_back(sides[0]);
  }
  choice.end_symbol = SymbolCount(op);
  std::vector<Expr> operands;
  for (int side : {0, 1}) {
    choice.graphs.push_back(graphs[side].Finish(outputs[side]));
    std::ranges::copy(graphs[side].captured(), std::back_inserter(operands));
  }
  const std::vector<Expr> values = condition.ApplyAll(choice, operands);
  auto value = values.begin();
  for (size_t i = 0; i < variables.size(); ++i) {
    for (Expr& part : results[i].parts) part = *value++;
    results[i].WriteTo(op.scope(), variables[i]);
  }
}

void Choose(Op& op, const Expr& condition, const std::array<Branch, 2>& branches,
            const std::vector<int>& variables) {
  Scope& scope = op.scope();
  if (condition.value()->is_constant)
    return branches[scope.ReadExtents(condition)[0] != 0 ? 0 : 1](scope);
  try {
    EmitBoth(op, condition, branches, variables);
  } catch (const Error&) {
    // The branches may differ in rank, or one may not suit this request's shapes, or may compute a
    // value that has to be assumed. Paddle only ever looks at the branch that is taken, so each
    // gets a variant of the model.
    if (!scope.CanAssume(condition)) throw;
    branches[scope.AssumeElements(condition).at(0) != 0 ? 0 : 1](scope);
  }
}

// Returns the variables that the operator's blocks write, and that may be read afterwards.
std::vector<int> WrittenOutwards(const Op& op) {
  std::vector<int> variables;
  for (int block : op.source().blocks) {
    const Usage inside(op.scope().program(), block);
    for (int variable : inside.written()) {
      const int reads = op.scope().usage().reads(variable);
      if (reads > inside.reads(variable) || (reads > 0 && op.scope().IsSet(variable)))
        variables.push_back(variable);
    }
  }
  std::ranges::sort(variables);
  variables.erase(std::unique(variables.begin(), variables.end()), variables.end());
  return variables;
}

// Returns the variables of the slots from position `first` on.
std::vector<int> VariablesOf(const std::vector<formats::Slot>& slots, size_t first = 0) {
  std::vector<int> variables;
  for (size_t i = first; i < slots.size(); ++i)
    std::ranges::copy(slots[i].variables, std::back_inserter(variables));
  return variables;
}

// Reads all sources before it writes any target, since a source may be among the targets.
void Assign(Scope& scope, const std::vector<int>& targets, const std::vector<int>& sources) {
  Check(targets.size() == sources.size(), "{} values are given for {}", sources.size(),
        targets.size());
  std::vector<std::optional<Content>> contents;
  contents.reserve(sources.size());
  for (int source : sources)
    contents.push_back(scope.IsSet(source) ? std::optional(scope.Read(source)) : std::nullopt);
  for (size_t i = 0; i < targets.size(); ++i) {
    if (contents[i]) scope.Write(targets[i], *contents[i]);
  }
}

Expr If(Op& op) {
  const std::vector<int> results = VariablesOf(op.source().outputs);
  const auto branch = [&](size_t index) -> Branch {
    return [&, index](Scope& scope) {
      scope.Emit(BlockOf(op, index));
      Assign(scope, results, BlockOf(op, index).results);
    };
  };
  std::vector<int> variables = WrittenOutwards(op);
  std::ranges::copy_if(results, std::back_inserter(variables),
                       [&](int result) { return op.scope().usage().reads(result) > 0; });
  Choose(op, Condition(op.Input("Cond")), {branch(0), branch(1)}, variables);
  return {};
}

Expr ConditionalBlock(Op& op) {
  Expr condition = op.Fill({}, 1, DType::kBool);
  if (op.Flag("is_scalar_condition")) {
    condition = Condition(op.Input("Cond"));
  } else {
    for (const Expr& x : op.Inputs("Input"))
      condition = condition & Condition(op.Extents({x.size()}));
  }
  Choose(op, condition, {[&](Scope& scope) { scope.Emit(BlockOf(op, 0)); }, [](Scope&) {}},
         WrittenOutwards(op));
  return {};
}

Expr SelectInput(Op& op) {
  const std::vector<int>& sources = op.InputVariables("X");
  const std::vector<int>& target = op.OutputVariables("Out");
  Check(sources.size() == 2, "it must choose between two values");
  const auto pick = [&](int index) -> Branch {
    return [&, index](Scope& scope) { Assign(scope, target, {sources[index]}); };
  };
  Choose(op, Condition(op.Input("Mask")), {pick(1), pick(0)}, target);
  return {};
}

// ---- Loops

// Builds a loop by emitting its body again and again, until the types of the states are known, and
// which of their extents change between iterations.
class Loop {
 public:
  // `body` gives the condition for the next iteration.
  Loop(Op& op, const std::vector<int>& variables, std::function<Expr(Scope&)> body)
      : op_(op), body_(std::move(body)) {
    for (int variable : variables)
      states_.push_back({variable, Crossing::Of(op.scope(), variable)});
  }

  void Emit(const Expr& condition) {
    constexpr int kMaxTrials = 64;
    for (int trials = 1; !Try(condition); ++trials)
      Check(trials < kMaxTrials, "the shapes of its variables do not settle");
  }

 private:
  struct State {
    int variable;
    Crossing initial;
    // The indices are the part and the axis.
    std::array<std::array<bool, ir::kMaxRank>, 2> varies{};
    bool was_retyped = false;
    Crossing input;
    Crossing output;

    bool IsUnchanged() const {
      return std::ranges::equal(input.parts, output.parts, {}, &Expr::value, &Expr::value);
    }
  };

  void Enter(State& state, Subgraph& graph) const {
    state.input = state.initial;
    for (size_t i = 0; i < state.input.parts.size(); ++i) {
      Expr& part = state.input.parts[i];
      Shape shape = part.shape();
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (state.varies[i][axis]) shape[axis] = NewExtent(op_, shape[axis]);
      }
      part = graph.AddInput(part.dtype(), shape);
    }
  }

  // Tells whether the body kept the type and extents that were assumed for the state. If not, it
  // relaxes the assumption for the next trial.
  bool Confirm(State& state) const {
    if (!state.input.HasTypesOf(state.output)) {
      Check(!std::exchange(state.was_retyped, true),
            "a variable changes its element type or its number of axes");
      state.initial.Imitate(state.output, op_.builder());
      state.varies = {};
      return false;
    }
    bool held = true;
    for (size_t i = 0; i < state.input.parts.size(); ++i) {
      for (int axis = 0; axis < state.input.parts[i].rank(); ++axis) {
        if (state.varies[i][axis] ||
            state.input.parts[i].extent(axis) == state.output.parts[i].extent(axis))
          continue;
        state.varies[i][axis] = true;
        held = false;
      }
    }
    return held;
  }

  bool Try(const Expr& condition) {
    ir::While loop;
    loop.first_symbol = SymbolCount(op_);
    Subgraph graph(op_.builder());
    Scope scope(op_.scope(), graph, /*is_loop=*/true);
    for (State& state : states_) {
      Enter(state, graph);
      state.input.WriteTo(scope, state.variable);
    }
    std::vector<Expr> outputs = {body_(scope)};
    bool held = true;
    for (State& state : states_) {
      state.output = Crossing::Of(scope, state.variable);
      held = Confirm(state) && held;
    }
    if (!held || std::erase_if(states_, std::mem_fn(&State::IsUnchanged)) > 0) return false;

    std::vector<Expr> operands;
    for (const State& state : states_) {
      for (const Expr& part : state.input.parts) loop.shapes.push_back(part.shape());
      std::ranges::copy(state.initial.parts, std::back_inserter(operands));
      std::ranges::copy(state.output.parts, std::back_inserter(outputs));
    }
    std::ranges::copy(graph.captured(), std::back_inserter(operands));
    loop.graphs = {graph.Finish(outputs)};
    loop.end_symbol = SymbolCount(op_);
    const std::vector<Expr> results = condition.ApplyAll(loop, operands);
    auto result = results.begin();
    for (State& state : states_) {
      for (Expr& part : state.output.parts) part = *result++;
      state.output.WriteTo(op_.scope(), state.variable);
    }
    return true;
  }

  Op& op_;
  std::function<Expr(Scope&)> body_;
  std::vector<State> states_;
};

Expr While(Op& op) {
  const formats::Block& block = BlockOf(op, 0);
  const Usage inside(op.scope().program(), op.source().blocks[0]);
  const Expr condition = Condition(op.Input("Condition"));
  std::vector<int> variables = WrittenOutwards(op);
  const std::vector<int> results = VariablesOf(op.source().outputs);
  int next_condition = op.InputVariables("Condition")[0];
  if (op.is_pir()) {
    Check(!block.results.empty() && results.size() == block.arguments.size(),
          "its block does not fit its results");
    next_condition = block.results[0];
    Assign(op.scope(), block.arguments, VariablesOf(op.source().inputs, 1));
    std::erase_if(variables,
                  [&](int variable) { return std::ranges::count(block.arguments, variable) > 0; });
    for (size_t i = 0; i < results.size(); ++i) {
      if (inside.reads(block.arguments[i]) + op.scope().usage().reads(results[i]) > 0)
        variables.push_back(block.arguments[i]);
    }
  }
  Loop(op, variables, [&](Scope& scope) {
    scope.Emit(block);
    const Expr goes_on = scope.Read(next_condition).tensor;
    Check(goes_on.defined(), "the condition is not a tensor");
    if (op.is_pir())
      Assign(scope, block.arguments, {block.results.begin() + 1, block.results.end()});
    return Condition(goes_on);
  }).Emit(condition);
  if (op.is_pir()) Assign(op.scope(), results, block.arguments);
  return {};
}

// Only the forward block of a layer with a gradient of its own matters for inference.
Expr PyLayer(Op& op) {
  op.scope().Emit(BlockOf(op, 0));
  if (op.is_pir()) Assign(op.scope(), VariablesOf(op.source().outputs), BlockOf(op, 0).results);
  return {};
}

Expr Assert(Op& op) {
  op.builder().RequireAtLeast(op.scope().ReadExtents(Condition(op.Input("Cond")))[0], 1,
                              "the asserted condition");
  return {};
}

constexpr Rule kRules[] = {
    {"", "if", "Cond", If},
    {"conditional_block conditional_block_infer", "", "", ConditionalBlock},
    {"select_input", "", "", SelectInput},
    {"while", "while", "Condition", While},
    {"pylayer", "pylayer", "", PyLayer},
    {"assert", "assert", "Cond", Assert},
};

}  // namespace

Family ControlFlow() { return {"Control flow", kRules}; }

}  // namespace skiff::import
