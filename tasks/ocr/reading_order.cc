#include "ocr/reading_order.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "ocr/geometry.h"

namespace skiff::tasks {
namespace {

// A line's place on the page, once that is turned level.
struct Piece {
  size_t line;
  float left;
  float right;
  float middle;
  float height;
};
using Row = std::vector<Piece>;

// Returns the direction of the median line, with each weighed by its length.
Point DirectionOfText(const std::vector<TextLine>& lines) {
  Point sum;
  float total = 0;
  for (const TextLine& line : lines) {
    sum = sum + (line.box[1] - line.box[0]);
    total += WidthOf(line.box);
  }
  std::vector<Point> edges(lines.size());
  std::ranges::transform(lines, edges.begin(),
                         [](const TextLine& line) { return line.box[1] - line.box[0]; });
  std::ranges::sort(
      edges, {}, [&](Point edge) { return std::atan2(Dot(edge, Clockwise(sum)), Dot(edge, sum)); });
  // The slant of a short line is mostly noise, but so many of them cancel out.
  for (const Point edge : edges) {
    total -= 2 * Length(edge);
    if (total <= 0) return edge * (1 / Length(edge));
  }
  return {1, 0};
}

std::vector<Row> RowsOf(std::vector<Piece> pieces) {
  std::ranges::stable_sort(pieces, {}, &Piece::middle);
  std::vector<Row> rows;
  for (const Piece& piece : pieces) {
    // Measuring from the middle of the row keeps it from creeping down the page.
    const auto is_level_with = [&](const Piece& other) {
      return piece.middle - other.middle < std::min(piece.height, other.height) / 2;
    };
    if (rows.empty() || !is_level_with(rows.back()[rows.back().size() / 2])) rows.emplace_back();
    rows.back().push_back(piece);
  }
  for (Row& row : rows) std::ranges::stable_sort(row, {}, &Piece::left);
  return rows;
}

// Pieces that overlap when they are seen from the top of the page.
struct Column {
  float left;
  float right;
  std::vector<Piece> pieces;
};

// The columns stay in order from the left.
void AddToColumns(const Piece& piece, std::vector<Column>& columns) {
  // A box has a margin, which may reach over a narrow gutter.
  const float margin = std::min(piece.height, piece.right - piece.left) / 4;
  const float left = piece.left + margin;
  const float right = piece.right - margin;
  auto first = std::ranges::lower_bound(columns, left, {}, &Column::right);
  if (first == columns.end() || first->left > right)
    first = columns.insert(first, {left, right, {}});
  const auto end = std::ranges::upper_bound(columns, right, {}, &Column::left);
  first->left = std::min(first->left, left);
  first->right = std::max(end[-1].right, right);
  first->pieces.push_back(piece);
  for (const Column& joined : std::span(first + 1, end))
    first->pieces.insert(first->pieces.end(), joined.pieces.begin(), joined.pieces.end());
  columns.erase(first + 1, end);
}

// Running text has long lines, most of which fill their column. The cells of a table do not.
bool IsRunningText(const Column& column) {
  const auto full = std::ranges::count_if(column.pieces, [&](const Piece& piece) {
    const float width = piece.right - piece.left;
    return width > 0.85F * (column.right - column.left) && width > 12 * piece.height;
  });
  return full >= 4 && 5 * full >= 3 * std::ssize(column.pieces);
}

struct Gutter {
  float position;
  size_t rows;
};

// Returns the longest gutter between columns of running text that starts with the first row.
std::optional<Gutter> FindGutter(std::span<const Row> rows) {
  // Columns show within a few rows, so giving up then keeps the search short.
  constexpr size_t kPatience = 12;
  std::vector<Column> columns;
  std::optional<Gutter> found;
  for (size_t count = 1; count <= std::min(rows.size(), (found ? found->rows : 0) + kPatience);
       ++count) {
    for (const Piece& piece : rows[count - 1]) AddToColumns(piece, columns);
    const auto left = std::ranges::adjacent_find(columns, [](const Column& a, const Column& b) {
      return IsRunningText(a) && IsRunningText(b);
    });
    if (left != columns.end()) found = {(left[0].right + left[1].left) / 2, count};
  }
  return found;
}

void Arrange(std::vector<Piece> pieces, std::vector<size_t>& order) {
  const std::vector<Row> all = RowsOf(std::move(pieces));
  for (std::span rows = all; !rows.empty();) {
    const std::optional<Gutter> gutter = FindGutter(rows);
    if (!gutter) {
      for (const Piece& piece : rows[0]) order.push_back(piece.line);
      rows = rows.subspan(1);
      continue;
    }
    std::array<std::vector<Piece>, 2> sides;
    for (const Row& row : rows.first(gutter->rows)) {
      for (const Piece& piece : row)
        sides[(piece.left + piece.right) / 2 < gutter->position ? 0 : 1].push_back(piece);
    }
    for (std::vector<Piece>& side : sides) Arrange(std::move(side), order);
    rows = rows.subspan(gutter->rows);
  }
}

}  // namespace

void SortForReading(std::vector<TextLine>& lines) {
  const Point along = DirectionOfText(lines);
  std::vector<Piece> pieces;
  for (const TextLine& line : lines) {
    const auto across = [&](Point corner) { return Dot(corner, along); };
    const auto [left, right] = std::ranges::minmax(line.box, {}, across);
    pieces.push_back({pieces.size(), across(left), across(right),
                      Dot(CentreOf(line.box), Clockwise(along)), HeightOf(line.box)});
  }
  std::vector<size_t> order;
  Arrange(std::move(pieces), order);
  std::vector<TextLine> sorted;
  sorted.reserve(lines.size());
  for (const size_t line : order) sorted.push_back(std::move(lines[line]));
  lines = std::move(sorted);
}

}  // namespace skiff::tasks
