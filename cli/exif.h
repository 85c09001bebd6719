#pragma once

#include <string_view>

namespace skiff::cli {

// How to turn stored pixels upright: swap rows with columns, then mirror the stored axes.
struct Orientation {
  bool transposed = false;
  bool mirror_x = false;
  bool mirror_y = false;
};

// Cameras store a JPEG as the sensor saw it, and note in its Exif data which way is up.
Orientation JpegOrientation(std::string_view file);

}  // namespace skiff::cli
