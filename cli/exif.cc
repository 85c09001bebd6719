#include "exif.h"

#include <array>
#include <cstddef>
#include <cstdint>

namespace skiff::cli {
namespace {

using namespace std::string_view_literals;

constexpr size_t kOrientationTag = 0x0112;
// These are the meanings of the tag's values 1 to 8.
constexpr std::array<Orientation, 8> kOrientations = {{{false, false, false},
                                                       {false, true, false},
                                                       {false, true, true},
                                                       {false, false, true},
                                                       {true, false, false},
                                                       {true, false, true},
                                                       {true, true, true},
                                                       {true, true, false}}};

// Reads an unsigned integer of `width` bytes. Returns zero past the end.
size_t Number(std::string_view bytes, size_t offset, size_t width, bool big_endian) {
  if (offset + width > bytes.size()) return 0;
  size_t number = 0;
  for (size_t i = 0; i < width; ++i) {
    number = number << 8 | static_cast<uint8_t>(bytes[offset + (big_endian ? i : width - 1 - i)]);
  }
  return number;
}

Orientation TiffOrientation(std::string_view tiff) {
  const auto read = [&](size_t offset, size_t width) {
    return Number(tiff, offset, width, tiff.starts_with("MM"));
  };
  const size_t directory = read(4, 4);
  for (size_t i = 0; i < read(directory, 2); ++i) {
    const size_t entry = directory + 2 + 12 * i;
    const size_t value = read(entry + 8, 2);
    if (read(entry, 2) == kOrientationTag && value >= 1 && value <= kOrientations.size()) {
      return kOrientations[value - 1];
    }
  }
  return {};
}

}  // namespace

Orientation JpegOrientation(std::string_view file) {
  constexpr size_t kStartOfImage = 0xffd8;
  constexpr size_t kStartOfScan = 0xffda;
  constexpr auto kExif = "Exif\0\0"sv;
  if (Number(file, 0, 2, true) != kStartOfImage) return {};
  for (size_t at = 2; at + 4 <= file.size() && Number(file, at, 2, true) != kStartOfScan;
       at += 2 + Number(file, at + 2, 2, true)) {
    const std::string_view segment = file.substr(at + 4);
    if (segment.starts_with(kExif)) return TiffOrientation(segment.substr(kExif.size()));
  }
  return {};
}

}  // namespace skiff::cli
