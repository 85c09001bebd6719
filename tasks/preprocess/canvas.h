// Keeps track of what resizing, cropping and padding do to a picture, without touching its pixels.
#pragma once

#include <cstdint>

#include "skiff/regions.h"

namespace skiff::tasks {

// Pillow's filters widen when they shrink a picture. The others are OpenCV's.
enum class Filter {
  kNearest,
  kLinear,
  kCubic,
  kArea,
  kLanczos,
  kPillowNearest,
  kPillowBox,
  kPillowLinear,
  kPillowHamming,
  kPillowCubic,
  kPillowLanczos,
};

// One axis of the image. Positions count from its edge, so pixel i spans i to i + 1.
struct Axis {
  explicit Axis(int pixels) : extent(pixels), count(pixels), resized(pixels) {}

  double ToPicture(double position) const { return origin + step * position; }

  // Rounds `pixels` as Python does. `factor` is the scale that is applied, where that is not
  // the quotient of the two extents.
  void Resize(double pixels, double factor = 0);
  // Makes the axis `pixels` long, from the position `from`. What lies outside the image is padding.
  void Window(int from, int pixels);

  int extent;
  // These pixels show the picture, and the others are padding.
  int first = 0;
  int count;
  double origin = 0;
  double step = 1;
  // What a detector is told: the extent after the last resize, and the scale of the picture.
  int resized;
  double scale = 1;
};

struct Canvas {
  Canvas(int width, int height) : across(width), down(height) {}

  int shorter() const;
  int longer() const;
  // Resizes both axes by about this factor, each to a whole number of pixels.
  void Scale(double factor);
  // Pads on the right and below. It throws if the image is larger.
  void PadTo(int width, int height);
  // Its picture is left unset.
  Region ToRegion(Sampling::Filter filter) const;

  Axis across;
  Axis down;
};

// Throws if an image is too large to be made, as that of a very narrow picture may be.
void CheckImageSize(int64_t width, int64_t height);

}  // namespace skiff::tasks
