// Points, rectangles at any angle, and the maps that sample them.
#pragma once

#include <array>
#include <cmath>
#include <vector>

#include "skiff/ocr.h"

namespace skiff {

inline Point operator+(Point a, Point b) { return {a.x + b.x, a.y + b.y}; }
inline Point operator-(Point a, Point b) { return {a.x - b.x, a.y - b.y}; }
inline Point operator*(Point a, float factor) { return {a.x * factor, a.y * factor}; }

}  // namespace skiff

namespace skiff::tasks {

inline float Dot(Point a, Point b) { return a.x * b.x + a.y * b.y; }
inline float Length(Point a) { return std::hypot(a.x, a.y); }
// Turns a direction a quarter clockwise, as it is seen in a picture.
inline Point Clockwise(Point a) { return {-a.y, a.x}; }

// These take a rectangle.
inline float WidthOf(const Quad& box) { return Length(box[1] - box[0]); }
inline float HeightOf(const Quad& box) { return Length(box[3] - box[0]); }
inline Point CentreOf(const Quad& box) { return (box[0] + box[2]) * 0.5F; }
Quad Grown(const Quad& box, float distance);

Quad UprightRectangle(int width, int height);
// The same rectangle, for text that lies turned clockwise by so many quarters within it.
Quad Turned(Quad box, int quarters);
// A tilted box may reach over the picture's edge.
void ClampToPicture(Quad& box, const Image& picture);

// Returns the rectangle of least area around the points. Its first edge is the top one.
Quad SmallestRectangle(std::vector<Point> points);

// Returns where a point of an upright picture of `width` by `height` lies, if that is laid over a
// rectangle.
Point Within(const Quad& box, Point point, float width, float height);

// A Region's `to_picture`.
using Map = std::array<double, 6>;
// Returns the map that stretches a rectangle of the picture over an image of `width` by `height`.
Map MapOnto(const Quad& box, int width, int height);
// Returns the map that applies `inner` first.
Map Compose(const Map& outer, const Map& inner);

}  // namespace skiff::tasks
