// What the decoders share for turning stored samples into red, green and blue.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "skiff/image.h"

namespace skiff::tasks {

using Colour = std::array<uint8_t, 3>;
using Palette = std::array<Colour, 256>;

// Returns `over` with the opacity `alpha`, from 0 to 255, on top of `under`.
inline uint8_t Blend(unsigned under, unsigned over, unsigned alpha) {
  return static_cast<uint8_t>((over * alpha + under * (255 - alpha) + 127) / 255);
}

inline uint8_t OverWhite(unsigned level, unsigned alpha) { return Blend(255, level, alpha); }

void ConvertRow(const uint8_t* pixels, PixelFormat format, int width, uint8_t* rgb);
// The indices have 1, 2, 4 or 8 bits, and the first is in a byte's highest ones.
void LookUpRow(const uint8_t* indices, int bits, const Palette& palette, int width, uint8_t* rgb);

}  // namespace skiff::tasks
