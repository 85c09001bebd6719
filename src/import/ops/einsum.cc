// The operands are contracted in pairs from left to right, each pair by one matrix multiplication.
#include "import/ops/einsum.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "import/ops/indices.h"

namespace skiff::import {
namespace {

// This is a tensor with a label for each axis. The axes of an ellipsis get the character codes from
// 1 up, counted from its end so that they broadcast.
struct Labelled {
  Expr x;
  std::string labels;

  int AxisOf(char label) const { return static_cast<int>(labels.find(label)); }

  Expr InOrder(const std::string& order) const {
    Axes axes;
    for (char label : order) axes.push_back(AxisOf(label));
    return x.Transpose(axes);
  }
};

bool Contains(const std::string& labels, char label) {
  return labels.find(label) != std::string::npos;
}

std::string EllipsisLabels(int64_t count) {
  Check(count >= 0, "the equation names more axes than an operand has");
  std::string labels;
  while (count > 0) labels += static_cast<char>(count--);
  return labels;
}

// Takes the diagonal for each label that repeats, and sums over those that are not needed.
Labelled Simplify(Labelled term, const std::string& needed) {
  for (size_t axis = 0; axis < term.labels.size();) {
    const char label = term.labels[axis];
    if (const size_t twin = term.labels.find(label, axis + 1); twin != std::string::npos) {
      term.x = Diagonal(term.x, static_cast<int64_t>(axis), static_cast<int64_t>(twin));
      term.labels.erase(twin, 1).erase(axis, 1) += label;
    } else if (!Contains(needed, label)) {
      term.x = term.x.Sum(static_cast<int>(axis), false);
      term.labels.erase(axis, 1);
    } else {
      ++axis;
    }
  }
  return term;
}

Labelled Contract(Labelled a, Labelled b, const std::string& needed) {
  a = Simplify(a, needed + b.labels);
  b = Simplify(b, needed + a.labels);
  std::string batch, inner, rows, columns;
  for (char label : a.labels)
    (!Contains(b.labels, label) ? rows : Contains(needed, label) ? batch : inner) += label;
  for (char label : b.labels) {
    if (!Contains(a.labels, label)) columns += label;
  }
  for (char label : inner) {
    const Dim extent = ir::Broadcast(a.x.extent(a.AxisOf(label)), b.x.extent(b.AxisOf(label)));
    for (Labelled* term : {&a, &b})
      term->x = term->x.Expand(term->x.ShapeWith(term->AxisOf(label), extent));
  }
  const Expr left = a.InOrder(batch + rows + inner);
  const Expr right = b.InOrder(batch + inner + columns);
  const int first = static_cast<int>(batch.size());
  const int left_split = first + static_cast<int>(rows.size());
  const int right_split = first + static_cast<int>(inner.size());
  const Expr result = MatMul(left.Merge(left_split, left.rank()).Merge(first, left_split),
                             right.Merge(right_split, right.rank()).Merge(first, right_split));
  return {result.Unmerge(-1, right.Extents(right_split, right.rank()))
              .Unmerge(first, left.Extents(first, left_split)),
          batch + rows + columns};
}

// Replaces "..." with the labels of `count` axes.
std::string Spelled(std::string labels, int64_t count) {
  const size_t dots = labels.find("...");
  if (dots != std::string::npos) labels.erase(dots, 3);
  Check(std::ranges::all_of(labels, [](unsigned char c) { return std::isalpha(c) != 0; }),
        "the equation is malformed");
  return dots == std::string::npos ? labels : labels.insert(dots, EllipsisLabels(count));
}

}  // namespace

Expr Einsum(Op& op) {
  std::string equation = op.String("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  Check(arrow != std::string::npos, "the equation has no result");
  std::vector<Labelled> terms;
  int64_t ellipsis = 0;
  size_t start = 0;
  for (const Expr& x : op.Inputs("Operands")) {
    Check(start <= arrow, "the equation has too few operands");
    const size_t end = std::min(equation.find(',', start), arrow);
    const int64_t spare = x.rank() + 3 - static_cast<int64_t>(end - start);
    const std::string labels = Spelled(equation.substr(start, end - start), spare);
    Check(std::ssize(labels) == x.rank(), "the equation does not fit an operand of {} axes",
          x.rank());
    if (Contains(labels, 1)) ellipsis = std::max(ellipsis, spare);
    terms.push_back({x, labels});
    start = end + 1;
  }
  Check(!terms.empty() && start > arrow, "the equation has too many operands");
  const std::string wanted = Spelled(equation.substr(arrow + 2), ellipsis);
  Labelled result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string needed = wanted;
    for (size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    result = Contract(result, terms[i], needed);
  }
  result = Simplify(result, wanted);
  Check(std::ranges::is_permutation(result.labels, wanted), "the equation's result is malformed");
  return result.InOrder(wanted);
}

}  // namespace skiff::import
