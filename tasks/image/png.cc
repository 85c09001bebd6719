// Decodes PNG. libpng and libspng inflate row by row through zlib, which takes most of their time.
// Here libdeflate inflates all rows in one call, and usually into the picture's own memory.
#include <libdeflate.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "errors.h"
#include "image/exif.h"
#include "image/formats.h"
#include "image/pixels.h"

namespace skiff::tasks {
namespace {

enum ColourType { kGrey = 0, kRgb = 2, kIndexed = 3, kGreyAlpha = 4, kRgba = 6 };

struct Png {
  int width = 0;
  int height = 0;
  int bits = 0;  // Of one sample.
  int type = 0;
  int channels = 0;
  bool interlaced = false;
  std::string_view palette;
  std::string_view transparency;
  std::string_view exif;
  std::string deflated;

  size_t RowBytes(int pixels) const {
    return (static_cast<size_t>(pixels) * channels * bits + 7) / 8;
  }
};

void CheckIntact(bool holds, std::string_view fault) {
  Check(holds, "the PNG file is damaged ({})", fault);
}

void ReadHeader(std::string_view header, const DocumentOptions& options, Png& png) {
  CheckIntact(header.size() == 13, "its header has the wrong length");
  CheckPixels(BigEndian(header, 0, 4), BigEndian(header, 4, 4), options);
  png.width = BigEndian(header, 0, 4);
  png.height = BigEndian(header, 4, 4);
  png.bits = BigEndian(header, 8, 1);
  png.type = BigEndian(header, 9, 1);
  png.interlaced = header[12] == 1;
  constexpr std::array kChannels = {1, 0, 3, 1, 2, 0, 4};
  png.channels = png.type <= kRgba ? kChannels[png.type] : 0;
  const bool is_packed = png.channels == 1 && (png.bits == 1 || png.bits == 2 || png.bits == 4);
  CheckIntact(png.channels > 0 && BigEndian(header, 10, 3) <= 1 &&
                  (is_packed || png.bits == 8 || (png.bits == 16 && png.type != kIndexed)),
              "its header names no known kind of pixel");
}

Png ReadChunks(std::string_view file, const DocumentOptions& options) {
  Png png;
  for (size_t at = 8;;) {
    const size_t length = BigEndian(file, at, 4);
    Check(at + length + 12 <= file.size(), "the PNG file is cut short");
    const std::string_view name = file.substr(at + 4, 4);
    const std::string_view data = file.substr(at + 8, length);
    CheckIntact((name == "IHDR") == (at == 8), "it must start with its one header");
    const bool is_critical = (name[0] & 0x20) == 0;
    CheckIntact(!is_critical || libdeflate_crc32(0, name.data(), length + 4) ==
                                    BigEndian(file, at + 8 + length, 4),
                "a checksum is wrong");
    if (name == "IEND") return png;
    if (name == "IHDR") ReadHeader(data, options, png);
    if (name == "IDAT") png.deflated += data;
    if (name == "PLTE") png.palette = data;
    if (name == "tRNS") png.transparency = data;
    if (name == "eXIf") png.exif = data;
    at += length + 12;
  }
}

// The pixels at (left + i * step_x, top + j * step_y), which are stored as a picture of their own.
struct Pass {
  int left, top, step_x, step_y;

  int Width(const Png& png) const { return (png.width - left + step_x - 1) / step_x; }
  int Height(const Png& png) const {
    return Width(png) == 0 ? 0 : (png.height - top + step_y - 1) / step_y;
  }
};

std::span<const Pass> PassesOf(const Png& png) {
  static constexpr Pass kWhole[] = {{0, 0, 1, 1}};
  static constexpr Pass kAdam7[] = {{0, 0, 8, 8}, {4, 0, 8, 8}, {0, 4, 4, 8}, {2, 0, 4, 4},
                                    {0, 2, 2, 4}, {1, 0, 2, 2}, {0, 1, 1, 2}};
  if (png.interlaced) return kAdam7;
  return kWhole;
}

// A lane for each byte of a pixel. Loads read past the pixel, so buffers have room at their end.
using Lanes = int16_t __attribute__((vector_size(16)));
using LaneBytes = uint8_t __attribute__((vector_size(8)));

Tensor Inflate(const Png& png) {
  size_t bytes = 0;
  for (const Pass& pass : PassesOf(png)) {
    bytes += pass.Height(png) * (png.RowBytes(pass.Width(png)) + 1);
  }
  constexpr size_t kBestRatio = 1032;  // Deflate cannot shrink anything further.
  CheckIntact(bytes / kBestRatio <= png.deflated.size(), "pixels are missing");
  // Some writers add a row too many, which viewers ignore.
  const size_t room = bytes + png.RowBytes(png.width) + 1;
  Tensor rows(DType::kUInt8, {static_cast<int64_t>(room + sizeof(LaneBytes))});
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!inflater) throw std::bad_alloc();
  size_t inflated = 0;
  CheckIntact(libdeflate_zlib_decompress(inflater.get(), png.deflated.data(), png.deflated.size(),
                                         rows.raw(), room, &inflated) == LIBDEFLATE_SUCCESS,
              "its pixels do not inflate");
  CheckIntact(inflated >= bytes, "pixels are missing");
  return rows;
}

Lanes Load(const uint8_t* bytes) {
  LaneBytes narrow;
  std::memcpy(&narrow, bytes, sizeof(narrow));
  return __builtin_convertvector(narrow, Lanes);
}

Lanes Min(Lanes a, Lanes b) { return a < b ? a : b; }
Lanes Abs(Lanes a) { return a > -a ? a : -a; }

Lanes Paeth(Lanes left, Lanes above, Lanes corner) {
  const Lanes to_left = Abs(above - corner);
  const Lanes to_above = Abs(left - corner);
  const Lanes to_corner = Abs(left + (above - corner - corner));
  const Lanes other = to_above > to_corner ? corner : above;
  return to_left > Min(to_above, to_corner) ? other : left;
}

template <int kPixelBytes, typename Predict>
void AddPrediction(uint8_t* row, const uint8_t* previous, size_t bytes, Predict predict) {
  Lanes left = {};
  Lanes corner = {};
  for (size_t i = 0; i < bytes; i += kPixelBytes) {
    const Lanes above = Load(previous + i);
    left = (Load(row + i) + predict(left, above, corner)) & 255;
    corner = above;
    const LaneBytes narrow = __builtin_convertvector(left, LaneBytes);
    std::memcpy(row + i, &narrow, kPixelBytes);
  }
}

template <int kPixelBytes>
void Unfilter(int filter, uint8_t* row, const uint8_t* previous, size_t bytes) {
  const auto add = [&](auto predict) { AddPrediction<kPixelBytes>(row, previous, bytes, predict); };
  CheckIntact(filter <= 4, "a row has an unknown filter");
  if (filter == 1) add([](Lanes left, Lanes, Lanes) { return left; });
  if (filter == 2) {
    for (size_t i = 0; i < bytes; ++i) row[i] += previous[i];
  }
  if (filter == 3) add([](Lanes left, Lanes above, Lanes) { return (left + above) >> 1; });
  if (filter == 4)
    add([](Lanes left, Lanes above, Lanes corner) { return Paeth(left, above, corner); });
}

// Undoes the filters of a pass, and moves its rows together over the bytes that named the filters.
void UnfilterPass(const Png& png, uint8_t* rows, size_t row_bytes, int height) {
  constexpr std::array<void (*)(int, uint8_t*, const uint8_t*, size_t), 9> kByPixelBytes = {
      nullptr, Unfilter<1>, Unfilter<2>, Unfilter<3>, Unfilter<4>,
      nullptr, Unfilter<6>, nullptr,     Unfilter<8>};
  const std::vector<uint8_t> zeros(row_bytes + sizeof(LaneBytes));
  const uint8_t* previous = zeros.data();
  for (int y = 0; y < height; ++y) {
    uint8_t* row = rows + y * row_bytes;
    const int filter = row[y];
    std::memmove(row, row + y + 1, row_bytes);
    kByPixelBytes[png.RowBytes(1)](filter, row, previous, row_bytes);
    previous = row;
  }
}

// Serves for grey pixels of up to 8 bits too.
Palette PaletteOf(const Png& png) {
  Palette palette = {};
  if (png.type == kIndexed) {
    CheckIntact(!png.palette.empty(), "its palette is missing");
    for (size_t i = 0; i < palette.size() * 3; ++i) {
      const unsigned alpha =
          i / 3 < png.transparency.size() ? BigEndian(png.transparency, i / 3, 1) : 255;
      palette[i / 3][i % 3] = OverWhite(BigEndian(png.palette, i, 1), alpha);
    }
  } else if (png.bits <= 8) {
    const unsigned white = (1U << png.bits) - 1;
    for (unsigned i = 0; i <= white; ++i) palette[i].fill(i * 255 / white);
    if (png.transparency.size() == 2) palette[BigEndian(png.transparency, 0, 2) & white].fill(255);
  }
  return palette;
}

// Converts any row of 8 or 16 bits a sample, in which one colour may stand for transparency.
void ConvertSamples(const Png& png, const uint8_t* row, int width, uint8_t* rgb) {
  const int colours = png.channels < 3 ? 1 : 3;
  const bool has_alpha = png.channels > colours;
  const bool has_key = !has_alpha && std::ssize(png.transparency) == 2 * colours;
  const auto sample = [&](int c) -> unsigned {
    return png.bits == 8 ? row[c] : row[2 * c] << 8 | row[2 * c + 1];
  };
  const auto level = [&](int c) { return png.bits == 8 ? sample(c) : (sample(c) + 128) / 257; };
  for (int x = 0; x < width; ++x, row += png.RowBytes(1), rgb += 3) {
    bool is_key = has_key;
    for (int c = 0; is_key && c < colours; ++c) {
      is_key = sample(c) == BigEndian(png.transparency, 2 * c, 2);
    }
    const unsigned alpha = has_alpha ? level(colours) : is_key ? 0 : 255;
    for (int c = 0; c < 3; ++c) rgb[c] = OverWhite(level(colours == 1 ? 0 : c), alpha);
  }
}

Image DecodePixels(const Png& png) {
  Tensor stored = Inflate(png);
  auto* rows = stored.data<uint8_t>();
  if (png.type == kRgb && png.bits == 8 && !png.interlaced && png.transparency.empty()) {
    UnfilterPass(png, rows, png.RowBytes(png.width), png.height);
    stored.Reset(DType::kUInt8, {png.height, png.width, 3});  // It keeps its memory.
    return Image(std::move(stored));
  }
  Image image(png.width, png.height);
  const Palette palette = PaletteOf(png);
  std::vector<uint8_t> sparse_row(png.interlaced ? size_t{3} * png.width : 0);
  for (const Pass& pass : PassesOf(png)) {
    const int width = pass.Width(png);
    const int height = pass.Height(png);
    const size_t row_bytes = png.RowBytes(width);
    UnfilterPass(png, rows, row_bytes, height);
    for (int64_t y = 0; y < height; ++y) {
      const uint8_t* row = rows + y * row_bytes;
      uint8_t* target = image.data() + ((pass.top + y * pass.step_y) * png.width + pass.left) * 3;
      uint8_t* rgb = pass.step_x == 1 ? target : sparse_row.data();
      if (png.channels == 1 && png.bits <= 8) {
        LookUpRow(row, png.bits, palette, width, rgb);
      } else if (png.type == kRgba && png.bits == 8) {
        ConvertRow(row, PixelFormat::kRgba, width, rgb);
      } else {
        ConvertSamples(png, row, width, rgb);
      }
      if (rgb == target) continue;
      for (int x = 0; x < width; ++x) std::memcpy(target + 3 * x * pass.step_x, rgb + 3 * x, 3);
    }
    rows += height * (row_bytes + 1);
  }
  return image;
}

}  // namespace

Image DecodePng(std::string_view file, const DocumentOptions& options) {
  const Png png = ReadChunks(file, options);
  return Upright(DecodePixels(png), ExifOrientation(png.exif));
}

}  // namespace skiff::tasks
