// Decodes BMP: with a palette, with run lengths, or with 16, 24 or 32 bits a pixel.
#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "errors.h"
#include "image/formats.h"
#include "image/pixels.h"

namespace skiff::tasks {
namespace {

enum Compression { kNone = 0, kRuns8 = 1, kRuns4 = 2, kMasks = 3, kMasksWithAlpha = 6 };

struct Bmp {
  int width = 0;
  int height = 0;
  bool is_top_down = false;
  int bits = 0;
  uint32_t compression = kNone;
  std::array<uint32_t, 4> masks = {};  // For red, green, blue and alpha.
  Palette palette = {};
  std::string_view pixels;

  uint8_t* Row(Image& image, int64_t stored_row) const {
    return image.data() + (is_top_down ? stored_row : height - 1 - stored_row) * width * 3;
  }
};

void CheckWhole(bool holds) { Check(holds, "the BMP file is cut short"); }

Bmp ReadHeader(std::string_view file, const DocumentOptions& options) {
  const auto read = [&](size_t offset, size_t width) { return LittleEndian(file, offset, width); };
  const size_t header_end = size_t{14} + read(14, 4);
  CheckWhole(std::max<size_t>(header_end, read(10, 4)) < file.size());
  const bool is_os2 = header_end == 26;
  const int64_t width = static_cast<int32_t>(is_os2 ? read(18, 2) : read(18, 4));
  const int64_t height = static_cast<int32_t>(is_os2 ? read(20, 2) : read(22, 4));
  CheckPixels(width, std::abs(height), options);
  Bmp bmp = {static_cast<int>(width), static_cast<int>(std::abs(height)), height < 0};
  bmp.bits = read(is_os2 ? 24 : 28, 2);
  bmp.compression = header_end >= 34 ? read(30, 4) : 0;
  bmp.pixels = file.substr(read(10, 4));

  const bool has_masks = bmp.compression == kMasks || bmp.compression == kMasksWithAlpha;
  const bool is_wide = bmp.bits == 16 || bmp.bits == 32;
  const bool is_indexed = bmp.bits <= 8 && std::has_single_bit<unsigned>(bmp.bits);
  Check((bmp.compression == kNone && (is_indexed || is_wide || bmp.bits == 24)) ||
            (bmp.compression == kRuns8 && bmp.bits == 8) ||
            (bmp.compression == kRuns4 && bmp.bits == 4) || (has_masks && is_wide),
        "BMP with {} bits a pixel and the compression {} is not supported", bmp.bits,
        bmp.compression);
  if (has_masks) {
    const bool has_alpha = header_end >= 70 || bmp.compression == kMasksWithAlpha;
    bmp.masks = {read(54, 4), read(58, 4), read(62, 4), has_alpha ? read(66, 4) : 0};
  } else if (bmp.bits == 16) {
    bmp.masks = {0x7c00, 0x3e0, 0x1f, 0};
  } else {
    bmp.masks = {0xff0000, 0xff00, 0xff, 0};
  }
  for (size_t i = 0; is_indexed && i < size_t{3} << bmp.bits; ++i) {
    bmp.palette[i / 3][2 - i % 3] = read(header_end + i / 3 * (is_os2 ? 3 : 4) + i % 3, 1);
  }
  return bmp;
}

unsigned Field(uint32_t pixel, uint32_t mask) {
  if (mask == 0) return 0;
  const int shift = std::countr_zero(mask);
  const uint64_t most = mask >> shift;
  const uint64_t value = (pixel & mask) >> shift;
  return most == 255 ? value : (value * 255 + most / 2) / most;
}

Image DecodeRows(const Bmp& bmp) {
  const size_t used_bytes = (static_cast<size_t>(bmp.width) * bmp.bits + 7) / 8;
  const size_t row_bytes = (used_bytes + 3) / 4 * 4;
  CheckWhole(row_bytes * (bmp.height - 1) + used_bytes <= bmp.pixels.size());
  const auto pixel_at = [&](int y, int x) {
    return LittleEndian(bmp.pixels, y * row_bytes + x * (bmp.bits / 8), bmp.bits / 8);
  };
  // Many writers declare an alpha channel and leave all of it zero.
  bool has_alpha = false;
  for (int y = 0; bmp.masks[3] != 0 && !has_alpha && y < bmp.height; ++y) {
    for (int x = 0; x < bmp.width; ++x) has_alpha |= (pixel_at(y, x) & bmp.masks[3]) != 0;
  }
  Image image(bmp.width, bmp.height);
  for (int y = 0; y < bmp.height; ++y) {
    const auto* row = reinterpret_cast<const uint8_t*>(&bmp.pixels[y * row_bytes]);
    uint8_t* rgb = bmp.Row(image, y);
    if (bmp.bits <= 8) {
      LookUpRow(row, bmp.bits, bmp.palette, bmp.width, rgb);
    } else if (bmp.bits == 24) {
      ConvertRow(row, PixelFormat::kBgr, bmp.width, rgb);
    } else {
      for (int x = 0; x < bmp.width; ++x) {
        const uint32_t pixel = pixel_at(y, x);
        const unsigned alpha = has_alpha ? Field(pixel, bmp.masks[3]) : 255;
        for (int c = 0; c < 3; ++c) *rgb++ = OverWhite(Field(pixel, bmp.masks[c]), alpha);
      }
    }
  }
  return image;
}

Image DecodeRuns(const Bmp& bmp) {
  enum Escape { kEndOfRow, kEndOfPicture, kJump };
  Image image(bmp.width, bmp.height);
  std::memset(image.data(), 255, image.tensor().bytes());  // What is jumped over is transparent.
  size_t at = 0;
  const auto next = [&] {
    CheckWhole(at < bmp.pixels.size());
    return static_cast<uint8_t>(bmp.pixels[at++]);
  };
  int64_t x = 0;
  int64_t y = 0;
  const auto put = [&](int byte, int position) {
    const int index = bmp.bits == 8 ? byte : position % 2 == 0 ? byte >> 4 : byte & 15;
    if (x < bmp.width) std::memcpy(bmp.Row(image, y) + 3 * x++, &bmp.palette[index], 3);
  };
  while (y < bmp.height) {
    const int count = next();
    const int value = next();
    if (count > 0) {
      for (int i = 0; i < count; ++i) put(value, i);
    } else if (value == kEndOfRow) {
      x = 0;
      ++y;
    } else if (value == kEndOfPicture) {
      break;
    } else if (value == kJump) {
      x += next();
      y += next();
    } else {
      int byte = 0;
      for (int i = 0; i < value; ++i) {
        if (bmp.bits == 8 || i % 2 == 0) byte = next();
        put(byte, i);
      }
      at += at % 2;
    }
  }
  return image;
}

}  // namespace

Image DecodeBmp(std::string_view file, const DocumentOptions& options) {
  const Bmp bmp = ReadHeader(file, options);
  return bmp.compression == kRuns8 || bmp.compression == kRuns4 ? DecodeRuns(bmp) : DecodeRows(bmp);
}

}  // namespace skiff::tasks
