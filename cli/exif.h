// Reads the orientation of a JPEG image from its Exif data.
#pragma once

#include <string_view>

namespace skiff::cli {

// To turn the stored pixels upright, swap rows with columns and then mirror the stored axes.
struct Orientation {
  bool transposed = false;
  bool mirror_x = false;
  bool mirror_y = false;
};

// Cameras store a JPEG as the sensor saw it, and note in its Exif data which way is up.
Orientation JpegOrientation(std::string_view file);

}  // namespace skiff::cli
