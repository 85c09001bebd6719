// The outlines of characters, from whichever of the system's fonts has each.
#pragma once

#include <string_view>
#include <vector>

#include "skiff/image.h"

namespace skiff::tasks {

using Contour = std::vector<Point>;

// It lies in a line of height 1, whose top left corner is (0, 0).
struct Glyph {
  std::vector<Contour> contours;
  float advance = 0;
};

// Gives a glyph for each character of UTF-8 text, without shaping. Where no font has a character,
// ASCII comes from a small built-in one, and the rest are empty boxes. Glyphs are never freed.
std::vector<const Glyph*> GlyphsOf(std::string_view text);

}  // namespace skiff::tasks
