// Draws smooth shapes and text on a picture. What falls outside the picture is left out.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "image/font.h"
#include "image/pixels.h"
#include "skiff/image.h"

namespace skiff::tasks {

// Neighbouring indices get colours that are far apart.
Colour ColourOf(int index);

// A pixel spans the coordinates from its index to the next. An opacity runs from 0 to 1.
class Painter {
 public:
  // It draws into the pixels that `image` shares.
  explicit Painter(Image image) : image_(std::move(image)) {}

  const Image& image() const { return image_; }

  void Tint(int x, int y, Colour colour, float opacity);
  void Fill(std::span<const Point> polygon, Colour colour, float opacity = 1);
  void Outline(std::span<const Point> polygon, float thickness, Colour colour);
  // Fits text into a box, whose corners run clockwise from the text's top left one. In a tall box
  // the characters stand below each other.
  void Text(std::string_view text, const std::array<Point, 4>& box, Colour colour);
  // Writes text on a plate of that colour, which is moved if need be to lie within the picture.
  void Label(std::string_view text, Point top_left, float height, Colour colour);

 private:
  // A contour that runs against the one around it is a hole.
  void FillContours(const std::vector<Contour>& contours, Colour colour, float opacity);
  // `across` and `down` are where the glyph's own axes point.
  void FillGlyph(const Glyph& glyph, Point origin, Point across, Point down, Colour colour);

  Image image_;
};

}  // namespace skiff::tasks
