#include "image/exif.h"

#include <algorithm>
#include <cstring>

#include "image/source.h"

namespace skiff::tasks {

int ExifOrientation(std::string_view exif) {
  constexpr std::string_view kPrefix("Exif\0\0", 6);
  constexpr uint32_t kOrientationTag = 0x0112;
  constexpr uint32_t kLongType = 4;
  if (exif.starts_with(kPrefix)) exif.remove_prefix(kPrefix.size());
  const auto read = exif.starts_with("MM") ? BigEndian : LittleEndian;
  const size_t directory = read(exif, 4, 4);
  for (size_t i = 0; i < read(exif, directory, 2); ++i) {
    const size_t entry = directory + 2 + 12 * i;
    if (read(exif, entry, 2) != kOrientationTag) continue;
    return static_cast<int>(read(exif, entry + 8, read(exif, entry + 2, 2) == kLongType ? 4 : 2));
  }
  return 1;
}

Image Upright(Image stored, int orientation) {
  if (orientation < 2 || orientation > 8) return stored;
  const uint8_t* origin = stored.data();
  int64_t step_x = 3;
  int64_t step_y = int64_t{3} * stored.width();
  if (orientation == 2 || orientation == 3 || orientation >= 7) {
    origin += (stored.width() - 1) * step_x;
    step_x = -step_x;
  }
  if (orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7) {
    origin += (stored.height() - 1) * step_y;
    step_y = -step_y;
  }
  int width = stored.width();
  int height = stored.height();
  if (orientation >= 5) {
    std::swap(width, height);
    std::swap(step_x, step_y);
  }
  Image upright(width, height);
  // Narrow bands keep the rows that a turn reads in the cache.
  constexpr int kBand = 64;
  for (int left = 0; left < width; left += kBand) {
    const int right = std::min(left + kBand, width);
    for (int64_t y = 0; y < height; ++y) {
      uint8_t* row = upright.data() + y * width * 3;
      for (int64_t x = left; x < right; ++x) {
        std::memcpy(row + 3 * x, origin + y * step_y + x * step_x, 3);
      }
    }
  }
  return upright;
}

}  // namespace skiff::tasks
