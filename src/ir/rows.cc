#include "ir/rows.h"

#include <algorithm>
#include <concepts>
#include <map>
#include <optional>
#include <unordered_map>
#include <utility>

#include "skiff/error.h"

namespace skiff::ir {
namespace {

// Where a value holds the rows. The axis has the extent outer * n * inner, in that order, and the
// elements at a row's indices are one function of that row of the inputs, whatever the row and n.
struct Rows {
  int axis = -1;  // It is -1 for a value that depends on neither the rows nor their number.
  Dim outer = 1;

  bool exist() const { return axis >= 0; }
  Rows At(int other_axis) const { return exist() ? Rows{other_axis, outer} : Rows{}; }
  friend bool operator==(const Rows&, const Rows&) = default;
};

// It is empty if the rows may be mixed.
using Verdict = std::optional<Rows>;

template <typename T, typename... Types>
concept OneOf = (std::same_as<T, Types> || ...);

// The graph's extents, in terms of one symbol n for the first extent of every input.
class RowExtents {
 public:
  explicit RowExtents(const Graph& graph) : substitution_(*graph.symbols, NewSymbols(graph)) {}

  const Dim& operator()(const Dim& extent) {
    const auto [known, is_new] = known_.try_emplace(extent);
    if (is_new) known->second = substitution_(extent);
    return known->second;
  }
  Dim Volume(std::span<const Dim> shape) { return substitution_(ir::Volume(shape)); }

  bool Varies(const Dim& extent) { return HasN((*this)(extent)); }
  bool AnyVaries(std::span<const Dim> extents) {
    return std::ranges::any_of(extents, [&](const Dim& extent) { return Varies(extent); });
  }
  // Returns k, if the extent is n * k.
  std::optional<Dim> PerRow(const Dim& extent) {
    const Dim& whole = (*this)(extent);
    if (whole == n_) return 1;
    const Dim share = FloorDiv(whole, n_);
    return !HasN(share) && share * n_ == whole ? std::optional(share) : std::nullopt;
  }

  // Whether a requirement holds for every n > 0, or else for none.
  bool IgnoresN(const Requirement& requirement) {
    const auto& [actual, relation, expected, subject] = requirement;
    if (!Varies(actual) && !Varies(expected)) return true;
    if (relation == Requirement::Relation::kEqualOrOne)
      return (*this)(actual) == 1 || (*this)(actual) == (*this)(expected);
    if (relation == Requirement::Relation::kAtLeast && expected == 1 && PerRow(actual)) return true;
    return !Varies(actual - expected) || PerRow(actual - expected);
  }

 private:
  // n comes last, so that it is the newest symbol of any Dim that has it.
  Shape NewSymbols(const Graph& graph) {
    Shape values(graph.symbols->count());
    for (Dim& value : values) value = symbols_.New("extent", 1);
    n_ = symbols_.New("n", 1);
    for (const auto& input : graph.inputs) values.at(input->shape[0].NewestSymbol()) = n_;
    return values;
  }
  bool HasN(const Dim& dim) const { return dim.NewestSymbol() == n_.NewestSymbol(); }

  Symbols symbols_;
  Dim n_;
  Substitution substitution_;
  std::map<Dim, Dim, Dim::Order> known_;
};

std::optional<std::vector<Rows>> Follow(const Graph& graph, const std::vector<Rows>& inputs,
                                        RowExtents& extents);

// Tells where a node's results hold the rows. A rule looks only at what the primitive does along an
// axis: Follow then checks that no other axis has an extent that depends on n.
class Rules {
 public:
  Rules(const Node& node, std::vector<Rows> inputs, RowExtents& extents)
      : node_(node), in_(std::move(inputs)), extents_(extents) {}

  // Any primitive without a rule, and so any new one, counts as mixing the rows.
  template <typename T>
  Verdict operator()(const T& op) {
    if constexpr (OneOf<T, Constant, Iota>) return Rows{};
    if constexpr (OneOf<T, Elementwise, Cast>) return Common();
    if constexpr (OneOf<T, Scan, Softmax, TopK>) return Across(op.axis);
    if constexpr (OneOf<T, LayerNorm, BestClass>) return Across(rank() - 1);
    if constexpr (OneOf<T, AdaptivePool, DepthToSpace, SamplePoints, Attention>)
      return OnFirstAxis();
    return {};
  }

  Verdict operator()(const Extents& op) { return Unless(extents_.AnyVaries(op.elements), Rows{}); }

  Verdict operator()(const Reshape& op) {
    if (!x().exist()) return x();
    const int axis = VaryingAxis(op.shape);
    const std::optional<Dim> share = axis < 0 ? std::nullopt : extents_.PerRow(op.shape[axis]);
    if (!share) return {};
    // What precedes a row's index in memory must still precede it, and end within the new axis.
    const Dim before = extents_.Volume(std::span(shape()).first(x().axis)) * x().outer;
    const Dim axes_before = extents_.Volume(std::span(op.shape).first(axis));
    const Dim outer = FloorDiv(before, axes_before);
    return Unless(outer * axes_before != before || FloorDiv(*share, outer) * outer != *share,
                  Rows{axis, outer});
  }

  Verdict operator()(const Transpose& op) {
    return x().At(static_cast<int>(std::ranges::find(op.order, x().axis) - op.order.begin()));
  }

  Verdict operator()(const Slice& op) { return Unless(extents_.Varies(op.start), Across(op.axis)); }

  Verdict operator()(const Expand& op) { return x().exist() ? x() : Rows{VaryingAxis(op.shape)}; }

  Verdict operator()(const Concat& op) {
    return Unless(std::ranges::count(in_, x()) != std::ssize(in_), Across(op.axis));
  }

  Verdict operator()(const Pad& op) {
    const bool pads_rows = x().exist() && (op.before[x().axis] != 0 || op.after[x().axis] != 0);
    return Unless(pads_rows || extents_.AnyVaries(op.before), x());
  }

  Verdict operator()(const Gather& op) {
    const Rows& indices = in_[1];
    if (!x().exist()) return indices.At(op.axis + indices.axis);
    const int shift = x().axis > op.axis ? rank(1) - 1 : 0;
    return Unless(indices.exist() || x().axis == op.axis, x().At(x().axis + shift));
  }

  Verdict operator()(const Scatter& op) {
    return Unless(in_[1].exist() || in_[2] != x(), Across(op.axis));
  }

  Verdict operator()(const Conv& op) {
    return Unless(in_[1].exist() || extents_.AnyVaries(op.window.pad_before), OnFirstAxis());
  }

  Verdict operator()(const Pool& op) {
    return Unless(extents_.AnyVaries(op.window.pad_before), OnFirstAxis());
  }

  Verdict operator()(const Resize& op) { return Unless(extents_.Varies(op.change), OnFirstAxis()); }

  Verdict operator()(const MatMul&) {
    const Rows& right = in_[1];
    if (x().axis == rank() - 1 || right.axis == rank(1) - 2) return {};
    if (rank(1) == rank()) return Common();
    return right.exist() ? Unless(x().exist(), right.At(rank() - 1)) : x();
  }

  Verdict operator()(const Reduce& op) {
    return Unless(std::ranges::count(op.axes, x().axis) > 0, x());
  }

  // A recurrence has results of different kinds, and so gives one answer for each.
  std::optional<std::vector<Rows>> OfRecurrence(const Recur& op) {
    std::vector<Rows> inner = in_;
    for (Rows& item : std::span(inner).subspan(op.states, op.sequences)) {
      if (item.axis == 0) return {};
      item = item.At(item.axis - 1);
    }
    auto results = Follow(*op.graphs[0], inner, extents_);
    if (!results || !std::equal(in_.begin(), in_.begin() + op.states, results->begin())) return {};
    for (Rows& item : std::span(*results).subspan(op.states)) item = item.At(item.axis + 1);
    return results;
  }

 private:
  const Rows& x() const { return in_[0]; }
  const Shape& shape() const { return node_.inputs[0]->shape; }
  int rank(int input = 0) const { return node_.inputs[input]->rank(); }

  static Verdict Unless(bool mixes, const Verdict& rows) { return mixes ? std::nullopt : rows; }

  // All operands that hold the rows must hold them alike.
  Verdict Common() const {
    Rows common;
    for (const Rows& rows : in_) {
      if (rows.exist() && common.exist() && rows != common) return {};
      if (rows.exist()) common = rows;
    }
    return common;
  }

  Verdict Across(int axis) const { return Unless(x().axis == axis, x()); }

  Verdict OnFirstAxis() const {
    const Verdict rows = Common();
    return Unless(rows && rows->axis > 0, rows);
  }

  int VaryingAxis(const Shape& extents) const {
    const auto found = std::ranges::find_if(extents, [&](auto& e) { return extents_.Varies(e); });
    return found == extents.end() ? -1 : static_cast<int>(found - extents.begin());
  }

  const Node& node_;
  std::vector<Rows> in_;
  RowExtents& extents_;
};

bool HasShapeFor(const Rows& rows, const Shape& shape, RowExtents& extents) {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (axis == rows.axis ? !extents.PerRow(shape[axis]) : extents.Varies(shape[axis]))
      return false;
  }
  return rows.axis < std::ssize(shape);
}

// Returns where the graph's outputs hold the rows, or nothing if any node may mix them.
std::optional<std::vector<Rows>> Follow(const Graph& graph, const std::vector<Rows>& inputs,
                                        RowExtents& extents) {
  for (const Requirement& requirement : graph.requirements.all()) {
    if (!extents.IgnoresN(requirement)) return {};
  }
  std::unordered_map<const Value*, Rows> known;
  const auto rows_of = [&](const std::vector<Value*>& values) {
    std::vector<Rows> rows(values.size());
    std::ranges::transform(values, rows.begin(), [&](Value* value) { return known.at(value); });
    return rows;
  };
  for (size_t i = 0; i < inputs.size(); ++i) known[graph.inputs[i].get()] = inputs[i];
  for (const auto& node : graph.nodes) {
    Rules rules(*node, rows_of(node->inputs), extents);
    std::optional<std::vector<Rows>> results;
    if (const auto* recur = node->As<Recur>()) {
      results = rules.OfRecurrence(*recur);
    } else if (const Verdict rows = node->is_constant() ? Rows{} : std::visit(rules, node->op)) {
      results.emplace(node->outputs.size(), *rows);
    }
    if (!results || !node->epilogue.empty()) return {};
    for (size_t i = 0; i < results->size(); ++i) {
      if (!HasShapeFor((*results)[i], node->outputs[i]->shape, extents)) return {};
      known[node->outputs[i].get()] = (*results)[i];
    }
  }
  return rows_of(graph.outputs);
}

}  // namespace

bool KeepsRowsApart(const Graph& graph) try {
  int input_extents = 0;
  for (const auto& input : graph.inputs) {
    if (input->rank() == 0) return false;
    input_extents += input->rank();
  }
  // Any other symbol is an extent that the data decides.
  if (graph.inputs.empty() || graph.symbols->count() != input_extents) return false;
  RowExtents extents(graph);
  const Rows first = {0};
  const auto outputs = Follow(graph, std::vector(graph.inputs.size(), first), extents);
  return outputs && std::ranges::count(*outputs, first) == std::ssize(*outputs);
} catch (const Error&) {
  return false;  // A formula grew too complex, or divides by zero.
}

}  // namespace skiff::ir
