#include "image/painter.h"

#include <algorithm>
#include <cmath>

namespace skiff::tasks {
namespace {

Point operator+(Point a, Point b) { return {a.x + b.x, a.y + b.y}; }
Point operator-(Point a, Point b) { return {a.x - b.x, a.y - b.y}; }
Point operator*(Point a, float factor) { return {a.x * factor, a.y * factor}; }
float Length(Point a) { return std::hypot(a.x, a.y); }

float WidthOf(const std::vector<const Glyph*>& glyphs) {
  float width = 0;
  for (const Glyph* glyph : glyphs) width += glyph->advance;
  return width;
}

// Notes where an edge crosses the row of pixels at `y`. The sum of `changes` up to a pixel is then
// how much of that pixel is covered. The row starts at `left`.
void AddEdge(Point from, Point to, int y, int left, std::vector<float>& changes) {
  constexpr int kSlices = 4;
  const double top = std::max<double>(std::min(from.y, to.y), y);
  const double bottom = std::min<double>(std::max(from.y, to.y), y + 1);
  if (top >= bottom) return;
  const double slope = (double{to.x} - from.x) / (double{to.y} - from.y);
  const double slice = (bottom - top) / kSlices;
  const double weight = to.y > from.y ? slice : -slice;
  for (int i = 0; i < kSlices; ++i) {
    const double x = std::clamp<double>(from.x + (top + (i + 0.5) * slice - from.y) * slope - left,
                                        0, changes.size() - 2);
    const auto pixel = static_cast<size_t>(x);
    changes[pixel] += weight * (pixel + 1 - x);
    changes[pixel + 1] += weight * (x - pixel);
  }
}

}  // namespace

Colour ColourOf(int index) {
  constexpr double kGoldenRatio = 0.618033988749895;
  const double turns = 0.58 + index * kGoldenRatio;
  const double hue = 6 * (turns - std::floor(turns));
  Colour colour;
  for (int c = 0; c < 3; ++c) {
    const double sector = std::fmod(5 - 2 * c + hue, 6);
    colour[c] =
        static_cast<uint8_t>(225 - 195 * std::clamp(std::min(sector, 4 - sector), 0.0, 1.0));
  }
  return colour;
}

void Painter::Tint(int x, int y, Colour colour, float opacity) {
  if (x < 0 || y < 0 || x >= image_.width() || y >= image_.height()) return;
  uint8_t* pixel = image_.data() + (int64_t{y} * image_.width() + x) * 3;
  for (int c = 0; c < 3; ++c) pixel[c] = Blend(pixel[c], colour[c], std::lrint(255 * opacity));
}

void Painter::FillContours(const std::vector<Contour>& contours, Colour colour, float opacity) {
  const Point size = {static_cast<float>(image_.width()), static_cast<float>(image_.height())};
  Point least = size;
  Point most = {0, 0};
  for (const Contour& contour : contours) {
    for (const Point point : contour) {
      if (!std::isfinite(point.x) || !std::isfinite(point.y)) return;
      least = {std::clamp(point.x, 0.0F, least.x), std::clamp(point.y, 0.0F, least.y)};
      most = {std::clamp(point.x, most.x, size.x), std::clamp(point.y, most.y, size.y)};
    }
  }
  const int left = static_cast<int>(least.x);
  const int width = static_cast<int>(std::ceil(most.x)) - left;
  std::vector<float> changes;
  for (int y = static_cast<int>(least.y); width > 0 && y < most.y; ++y) {
    changes.assign(width + 2, 0);
    for (const Contour& contour : contours) {
      for (size_t i = 0; i < contour.size(); ++i) {
        AddEdge(contour[i], contour[(i + 1) % contour.size()], y, left, changes);
      }
    }
    float winding = 0;
    for (int x = 0; x < width; ++x) {
      winding += changes[x];
      const float coverage = std::min(std::abs(winding), 1.0F);
      if (coverage > 1e-3F) Tint(left + x, y, colour, coverage * opacity);
    }
  }
}

void Painter::Fill(std::span<const Point> polygon, Colour colour, float opacity) {
  FillContours({Contour(polygon.begin(), polygon.end())}, colour, opacity);
}

void Painter::Outline(std::span<const Point> polygon, float thickness, Colour colour) {
  for (size_t i = 0; i < polygon.size(); ++i) {
    const Point from = polygon[i];
    const Point to = polygon[(i + 1) % polygon.size()];
    if (Length(to - from) == 0) continue;
    const Point along = (to - from) * (thickness / 2 / Length(to - from));
    const Point aside = {along.y, -along.x};
    Fill(std::array{from - along + aside, to + along + aside, to + along - aside,
                    from - along - aside},
         colour);
  }
}

void Painter::FillGlyph(const Glyph& glyph, Point origin, Point across, Point down, Colour colour) {
  std::vector<Contour> contours = glyph.contours;
  for (Contour& contour : contours) {
    for (Point& point : contour) point = origin + across * point.x + down * point.y;
  }
  FillContours(contours, colour, 1);
}

void Painter::Text(std::string_view text, const std::array<Point, 4>& box, Colour colour) {
  const std::vector<const Glyph*> glyphs = GlyphsOf(text);
  const float width = Length(box[1] - box[0]);
  const float height = Length(box[3] - box[0]);
  const float text_width = WidthOf(glyphs);
  if (!(width > 0 && height > 0 && text_width > 0)) return;
  const Point across = (box[1] - box[0]) * (1 / width);
  const Point down = (box[3] - box[0]) * (1 / height);
  if (glyphs.size() > 1 && height > 1.5F * width) {
    const float step = height / glyphs.size();
    const float size = std::min(step, width);
    Point origin = box[0] + down * ((step - size) / 2);
    for (const Glyph* glyph : glyphs) {
      const float margin = (width - size * glyph->advance) / 2;
      FillGlyph(*glyph, origin + across * margin, across * size, down * size, colour);
      origin = origin + down * step;
    }
    return;
  }
  // Letters may be squeezed a little, before they shrink.
  const float breadth = std::min(height, 0.96F * width / text_width);
  const float size = std::min(height, 1.25F * breadth);
  Point origin =
      box[0] + across * ((width - breadth * text_width) / 2) + down * ((height - size) / 2);
  for (const Glyph* glyph : glyphs) {
    FillGlyph(*glyph, origin, across * breadth, down * size, colour);
    origin = origin + across * (breadth * glyph->advance);
  }
}

void Painter::Label(std::string_view text, Point top_left, float height, Colour colour) {
  const float width = std::min<float>(height * (WidthOf(GlyphsOf(text)) + 0.5F), image_.width());
  const float left = std::round(std::max(std::min(top_left.x, image_.width() - width), 0.0F));
  const float top = std::round(std::max(std::min(top_left.y, image_.height() - height), 0.0F));
  const std::array<Point, 4> plate = {
      {{left, top}, {left + width, top}, {left + width, top + height}, {left, top + height}}};
  Fill(plate, colour, 0.9F);
  const bool is_light = 0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2] > 140;
  Text(text, plate, is_light ? Colour{0, 0, 0} : Colour{255, 255, 255});
}

}  // namespace skiff::tasks
