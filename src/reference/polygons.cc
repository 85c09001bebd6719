#include "reference/polygons.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace skiff::reference {
namespace {

struct Point {
  double x;
  double y;
};
using Triangle = std::array<Point, 3>;

// Returns twice the area of a triangle, which is negative if it runs clockwise.
double Turn(const Point& a, const Point& b, const Point& c) {
  return (b.x - a.x) * (c.y - a.y) - (b.y - a.y) * (c.x - a.x);
}

double Turn(const Triangle& t) { return Turn(t[0], t[1], t[2]); }

// With signs, the triangles that fan out from its first corner add up to a polygon, even to one
// that is not convex.
template <typename Term>
double SumOverFan(std::span<const float> corners, Term term) {
  const auto corner = [&](size_t at) { return Point{corners[at], corners[at + 1]}; };
  double sum = 0;
  for (size_t at = 4; at < corners.size(); at += 2)
    sum += term(Triangle{corner(0), corner(at - 2), corner(at)});
  return sum;
}

// Clips one triangle by each side of the other, as Sutherland and Hodgman do. The result is twice
// the shared area, with the product of their signs.
double SharedTurn(const Triangle& subject, const Triangle& window) {
  if (Turn(window) == 0) return 0;
  const double sign = std::copysign(1.0, Turn(window));
  constexpr size_t kMostCorners = 24;  // Each side at most doubles them.
  std::array<Point, kMostCorners> corners{subject[0], subject[1], subject[2]};
  size_t count = 3;
  for (size_t side = 0; side < 3; ++side) {
    const auto depth = [&](const Point& p) {
      return sign * Turn(window[side], window[(side + 1) % 3], p);
    };
    const std::array before = corners;
    for (size_t i = 0, end = std::exchange(count, 0); i < end; ++i) {
      const Point& p = before[i];
      const Point& q = before[(i + 1) % end];
      if (depth(p) >= 0) corners[count++] = p;
      if ((depth(p) >= 0) == (depth(q) >= 0)) continue;
      const double share = depth(p) / (depth(p) - depth(q));
      corners[count++] = {p.x + share * (q.x - p.x), p.y + share * (q.y - p.y)};
    }
  }
  double turn = 0;
  for (size_t i = 2; i < count; ++i) turn += Turn(corners[0], corners[i - 1], corners[i]);
  return sign * turn;
}

// Tells whether all of one polygon lies before the other, along x or along y.
bool LiesBefore(std::span<const float> a, std::span<const float> b) {
  std::array end = {a[0], a[1]};
  std::array start = {b[0], b[1]};
  for (size_t at = 2; at < a.size(); ++at) {
    end[at % 2] = std::max(end[at % 2], a[at]);
    start[at % 2] = std::min(start[at % 2], b[at]);
  }
  return end[0] <= start[0] || end[1] <= start[1];
}

}  // namespace

float PolygonIou(std::span<const float> a, std::span<const float> b) {
  if (LiesBefore(a, b) || LiesBefore(b, a)) return 0;
  const auto turn_of = [](const Triangle& triangle) { return Turn(triangle); };
  const double first = std::abs(SumOverFan(a, turn_of));
  const double second = std::abs(SumOverFan(b, turn_of));
  if (first == 0 || second == 0) return 0;
  const double shared = std::abs(SumOverFan(a, [&](const Triangle& subject) {
    return SumOverFan(b, [&](const Triangle& window) { return SharedTurn(subject, window); });
  }));
  return static_cast<float>(shared / (first + second - shared));
}

}  // namespace skiff::reference
