// Encodes PNG, with libdeflate.
#include <libdeflate.h>

#include <algorithm>
#include <climits>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "errors.h"
#include "image/painter.h"
#include "skiff/image.h"

namespace skiff {
namespace {

std::string BigEndianBytes(uint32_t number) {
  std::string bytes;
  for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(number >> shift);
  return bytes;
}

void AddChunk(std::string_view name, std::string_view data, std::string& file) {
  file += BigEndianBytes(data.size());
  const size_t start = file.size();
  file.append(name).append(data);
  file += BigEndianBytes(libdeflate_crc32(0, &file[start], file.size() - start));
}

// Stores each row as its difference from the one above, which suits both pages and photos.
std::string FilterRows(const uint8_t* pixels, size_t row_bytes, int height) {
  constexpr char kUpFilter = 2;
  std::string rows(height * (row_bytes + 1), kUpFilter);
  for (int y = 0; y < height; ++y, pixels += row_bytes) {
    char* row = &rows[y * (row_bytes + 1) + 1];
    const uint8_t* above = y > 0 ? pixels - row_bytes : nullptr;
    for (size_t i = 0; i < row_bytes; ++i) {
      row[i] = static_cast<char>(pixels[i] - (above != nullptr ? above[i] : 0));
    }
  }
  return rows;
}

std::string Deflate(std::string_view bytes) {
  constexpr int kLevel = 2;
  const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)> deflater(
      libdeflate_alloc_compressor(kLevel), libdeflate_free_compressor);
  if (!deflater) throw std::bad_alloc();
  std::string deflated(libdeflate_zlib_compress_bound(deflater.get(), bytes.size()), '\0');
  deflated.resize(libdeflate_zlib_compress(deflater.get(), bytes.data(), bytes.size(),
                                           deflated.data(), deflated.size()));
  return deflated;
}

struct PixelKind {
  char bits;
  char colour_type;
  size_t bytes;
};
constexpr PixelKind kRgb = {8, 2, 3};
constexpr PixelKind kIndexed = {8, 3, 1};
constexpr PixelKind kWideGrey = {16, 0, 2};

std::string EncodePng(const uint8_t* pixels, int width, int height, PixelKind kind,
                      std::string_view palette = {}) {
  std::string file = "\x89PNG\r\n\x1a\n";
  const std::string layout = {kind.bits, kind.colour_type, 0, 0, 0};
  AddChunk("IHDR", BigEndianBytes(width) + BigEndianBytes(height) + layout, file);
  if (!palette.empty()) AddChunk("PLTE", palette, file);
  const std::string deflated = Deflate(FilterRows(pixels, width * kind.bytes, height));
  constexpr size_t kChunkBytes = 1 << 20;
  for (size_t at = 0; at < deflated.size(); at += kChunkBytes) {
    AddChunk("IDAT", std::string_view(deflated).substr(at, kChunkBytes), file);
  }
  AddChunk("IEND", "", file);
  return file;
}

}  // namespace

std::string Image::ToPng() const {
  tasks::Check(rgb_.defined(), "the picture is empty");
  return EncodePng(data(), width(), height(), kRgb);
}

std::string MaskToPng(const Tensor& mask) {
  tasks::Check(
      !mask.on_gpu() && mask.shape().size() == 2 && mask.size() > 0 && mask.size() <= INT_MAX,
      "a mask must be a matrix in host memory, and not empty");
  const std::span classes(mask.data<int32_t>(), mask.size());
  const auto [least, most] = std::ranges::minmax(classes);
  tasks::Check(least >= 0 && most <= 0xffff, "a PNG file cannot hold classes from {} to {}", least,
               most);
  const bool is_wide = most > 0xff;
  std::vector<uint8_t> pixels;
  pixels.reserve(classes.size() * (is_wide ? 2 : 1));
  for (const int32_t id : classes) {
    if (is_wide) pixels.push_back(id >> 8);
    pixels.push_back(id & 0xff);
  }
  std::string palette;
  for (int id = 0; !is_wide && id <= most; ++id) {
    const tasks::Colour colour = tasks::ColourOf(id);
    palette.append(colour.begin(), colour.end());
  }
  return EncodePng(pixels.data(), mask.shape()[1], mask.shape()[0], is_wide ? kWideGrey : kIndexed,
                   palette);
}

}  // namespace skiff
