#include "preprocess/canvas.h"

#include <algorithm>
#include <cmath>

#include "errors.h"

namespace skiff::tasks {
namespace {

// Sums of a few extents must fit an int.
constexpr double kMaxExtent = 1 << 28;
constexpr int64_t kMaxPixels = int64_t{1} << 27;

}  // namespace

void Axis::Resize(double pixels, double factor) {
  Check(pixels <= kMaxExtent, "the picture would be resized to {:.0f} pixels on one side", pixels);
  const int rounded = std::max(static_cast<int>(std::nearbyint(pixels)), 1);
  const double quotient = static_cast<double>(rounded) / extent;
  // OpenCV leaves a picture alone if it keeps its size, whatever the factor.
  if (rounded != extent) step *= 1 / (factor > 0 ? factor : quotient);
  scale *= factor > 0 ? factor : quotient;
  const auto end = static_cast<int>(std::lround((first + count) * quotient));
  first = static_cast<int>(std::lround(first * quotient));
  count = end - first;
  extent = resized = rounded;
}

void Axis::Window(int from, int pixels) {
  Check(pixels <= kMaxExtent, "the picture would be padded to {} pixels on one side", pixels);
  const int end = std::clamp(first + count - from, 0, pixels);
  first = std::clamp(first - from, 0, pixels);
  count = end - first;
  origin += step * from;
  extent = pixels;
}

int Canvas::shorter() const { return std::min(across.extent, down.extent); }
int Canvas::longer() const { return std::max(across.extent, down.extent); }

void Canvas::Scale(double factor) {
  across.Resize(across.extent * factor);
  down.Resize(down.extent * factor);
}

void Canvas::PadTo(int width, int height) {
  Check(across.extent <= width && down.extent <= height,
        "the model's file pads to {} by {} pixels, but the image has {} by {}", width, height,
        across.extent, down.extent);
  across.Window(0, width);
  down.Window(0, height);
}

Region Canvas::ToRegion(Sampling::Filter filter) const {
  // OpenCV's nearest neighbour is that of a pixel's corner, and not of its centre.
  const auto offset = [&](const Axis& axis) {
    return filter == Sampling::Filter::kNearest ? axis.origin : axis.ToPicture(0.5) - 0.5;
  };
  return {.picture = {},
          .to_picture = {across.step, 0, offset(across), 0, down.step, offset(down)},
          .left = across.first,
          .top = down.first,
          .width = across.count,
          .height = down.count};
}

void CheckImageSize(int64_t width, int64_t height) {
  Check(width * height <= kMaxPixels, "the image would have {} by {} pixels, and the limit is {}",
        width, height, kMaxPixels);
}

}  // namespace skiff::tasks
