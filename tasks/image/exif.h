// Turns a picture upright. Cameras store one as the sensor saw it, and note which way is up.
#pragma once

#include <string_view>

#include "skiff/image.h"

namespace skiff::tasks {

// Returns the value of the orientation tag, or 1 if there is none.
int ExifOrientation(std::string_view exif);
// An orientation outside 2 to 8 leaves the picture as it is.
Image Upright(Image stored, int orientation);

}  // namespace skiff::tasks
