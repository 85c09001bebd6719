#include "ocr/geometry.h"

#include <algorithm>
#include <utility>

namespace skiff::tasks {
namespace {

// This is Andrew's monotone chain.
std::vector<Point> ConvexHull(std::vector<Point> points) {
  std::ranges::sort(points, {}, [](Point point) { return std::pair(point.y, point.x); });
  std::vector<Point> hull;
  for (int side = 0; side < 2; ++side) {
    const size_t start = hull.size();
    for (const Point point : points) {
      while (hull.size() >= start + 2 &&
             Dot(Clockwise(hull.back() - hull[hull.size() - 2]), point - hull.back()) <= 0)
        hull.pop_back();
      hull.push_back(point);
    }
    hull.pop_back();
    std::ranges::reverse(points);
  }
  return hull.empty() ? points : hull;
}

// Returns the rectangle around the points that has `along` as the direction of its first edge.
Quad RectangleAlong(const std::vector<Point>& points, Point along) {
  const Point across = Clockwise(along);
  const auto range = [&](Point axis) {
    const auto position = [&](Point point) { return Dot(point - points[0], axis); };
    const auto [least, most] = std::ranges::minmax(points, {}, position);
    return std::pair(axis * position(least), axis * position(most));
  };
  const auto [left, right] = range(along);
  const auto [top, bottom] = range(across);
  const Point origin = points[0];
  return {origin + left + top, origin + right + top, origin + right + bottom,
          origin + left + bottom};
}

}  // namespace

Quad Grown(const Quad& box, float distance) {
  const Point along = (box[1] - box[0]) * (distance / WidthOf(box));
  const Point across = Clockwise(along);
  return {box[0] - along - across, box[1] + along - across, box[2] + along + across,
          box[3] - along + across};
}

Quad UprightRectangle(int width, int height) {
  const auto x = static_cast<float>(width);
  const auto y = static_cast<float>(height);
  return {{{0, 0}, {x, 0}, {x, y}, {0, y}}};
}

Quad Turned(Quad box, int quarters) {
  std::ranges::rotate(box, box.begin() + quarters % 4);
  return box;
}

void ClampToPicture(Quad& box, const Image& picture) {
  for (Point& corner : box) {
    corner = {std::clamp(corner.x, 0.0F, static_cast<float>(picture.width())),
              std::clamp(corner.y, 0.0F, static_cast<float>(picture.height()))};
  }
}

Quad SmallestRectangle(std::vector<Point> points) {
  const std::vector<Point> hull = ConvexHull(std::move(points));
  Quad best = RectangleAlong(hull, {1, 0});
  // One side of the smallest rectangle lies on an edge of the hull.
  for (size_t i = 0; i < hull.size(); ++i) {
    Point along = hull[(i + 1) % hull.size()] - hull[i];
    if (along.x == 0 || along.y == 0) continue;
    while (along.x < std::abs(along.y)) along = Clockwise(along);
    const Quad box = RectangleAlong(hull, along * (1 / Length(along)));
    if (WidthOf(box) * HeightOf(box) < WidthOf(best) * HeightOf(best)) best = box;
  }
  return best;
}

Point Within(const Quad& box, Point point, float width, float height) {
  return box[0] + (box[1] - box[0]) * (point.x / width) + (box[3] - box[0]) * (point.y / height);
}

Map MapOnto(const Quad& box, int width, int height) {
  const auto row = [&](float Point::* axis) {
    const double across = static_cast<double>(box[1].*axis - box[0].*axis) / width;
    const double down = static_cast<double>(box[3].*axis - box[0].*axis) / height;
    // A box is measured from the edges of pixels, and a map from their centres.
    return std::array{across, down, box[0].*axis + (across + down - 1) / 2};
  };
  const auto x = row(&Point::x);
  const auto y = row(&Point::y);
  return {x[0], x[1], x[2], y[0], y[1], y[2]};
}

Map Compose(const Map& outer, const Map& inner) {
  Map map{};
  for (const size_t row : {0, 3}) {
    for (size_t column = 0; column < 3; ++column)
      map[row + column] = outer[row] * inner[column] + outer[row + 1] * inner[3 + column];
    map[row + 2] += outer[row + 2];
  }
  return map;
}

}  // namespace skiff::tasks
