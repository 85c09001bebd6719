#include "image.h"

#include <stb_image.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <memory>

#include "console.h"
#include "exif.h"
#include "inputs.h"

namespace skiff::cli {
namespace {

constexpr int64_t kMaxPixels = int64_t{1} << 27;

using Color = std::array<float, 3>;

Color Mix(const Color& a, const Color& b, float share_of_b) {
  return {std::lerp(a[0], b[0], share_of_b), std::lerp(a[1], b[1], share_of_b),
          std::lerp(a[2], b[2], share_of_b)};
}

// Finds the two source pixels of a position along one axis. It follows OpenCV's bilinear resize,
// with which Paddle's models are trained.
struct Neighbours {
  Neighbours(int64_t position, int64_t new_extent, int64_t extent) {
    const double source = std::max((position + 0.5) * extent / new_extent - 0.5, 0.0);
    first = static_cast<int64_t>(source);
    second = std::min(first + 1, extent - 1);
    share_of_second = static_cast<float>(source - first);
  }

  int64_t first;
  int64_t second;
  float share_of_second;
};

class Picture {
 public:
  explicit Picture(std::string_view file) : orientation_(JpegOrientation(file)) {
    const auto* bytes = reinterpret_cast<const stbi_uc*>(file.data());
    const int size = static_cast<int>(std::min<size_t>(file.size(), INT_MAX));
    if (stbi_info_from_memory(bytes, size, &columns_, &rows_, nullptr) &&
        int64_t{columns_} * rows_ > kMaxPixels) {
      Refuse("the image has {}x{} pixels, and the limit is {}", rows_, columns_, kMaxPixels);
    }
    int stored_channels = 0;
    rgba_.reset(stbi_load_16_from_memory(bytes, size, &columns_, &rows_, &stored_channels, 4));
    if (!rgba_) Refuse("the image is damaged or cut short ({})", stbi_failure_reason());
  }

  int64_t height() const { return orientation_.transposed ? columns_ : rows_; }
  int64_t width() const { return orientation_.transposed ? rows_ : columns_; }

  Color Between(const Neighbours& y, const Neighbours& x) const {
    const auto in_row = [&](int64_t row) {
      return Mix(At(row, x.first), At(row, x.second), x.share_of_second);
    };
    return Mix(in_row(y.first), in_row(y.second), y.share_of_second);
  }

 private:
  Color At(int64_t y, int64_t x) const {
    if (orientation_.transposed) std::swap(y, x);
    if (orientation_.mirror_y) y = rows_ - 1 - y;
    if (orientation_.mirror_x) x = columns_ - 1 - x;
    const stbi_us* pixel = rgba_.get() + 4 * (y * columns_ + x);
    const auto level = [&](int channel) { return pixel[channel] / 65535.0f; };
    return Mix({1, 1, 1}, {level(0), level(1), level(2)}, level(3));
  }

  Orientation orientation_;
  int rows_ = 0;
  int columns_ = 0;
  std::unique_ptr<stbi_us, void (*)(void*)> rgba_{nullptr, stbi_image_free};
};

Color PerChannel(const std::vector<float>& values, int64_t channels, std::string_view option) {
  if (values.size() != 1 && std::ssize(values) != channels) {
    Refuse("{} has {} values, but the input has {} channels", option, values.size(), channels);
  }
  return {values[0], values[1 % values.size()], values[2 % values.size()]};
}

}  // namespace

bool IsImage(std::string_view bytes) {
  return bytes.starts_with("\x89PNG") || bytes.starts_with("\xff\xd8");
}

Tensor DecodeImage(std::string_view bytes, const TensorInfo& input, const ImageOptions& options) {
  if (input.dtype != DType::kFloat32 || input.shape.size() != 4) {
    Refuse("an image needs a float32 input of rank 4, but '{}' is {} {}", input.name,
           NameOf(input.dtype), ShapeText(input.shape));
  }
  const auto counts_channels = [](int64_t extent) { return extent == 1 || extent == 3; };
  const bool channels_last = !counts_channels(input.shape[1]) && counts_channels(input.shape[3]);
  const int64_t declared_channels = input.shape[channels_last ? 3 : 1];
  const int64_t channels = declared_channels < 0 ? 3 : declared_channels;
  if (!counts_channels(channels)) {
    Refuse("an image has 1 or 3 channels, but '{}' is {}", input.name, ShapeText(input.shape));
  }
  const Color mean = PerChannel(options.mean, channels, "--mean");
  const Color deviation = PerChannel(options.deviation, channels, "--deviation");
  if (std::ranges::count(deviation, 0.0f) > 0) Refuse("--deviation cannot be zero");

  const Picture picture(bytes);
  const auto declared = input.shape.begin() + (channels_last ? 1 : 2);
  const std::vector<int64_t> size =
      options.size.empty() ? std::vector(declared, declared + 2) : ParseShape(options.size);
  if (size.size() != 2) Refuse("--size is HEIGHTxWIDTH, not '{}'", options.size);
  const int64_t height = size[0] < 0 ? picture.height() : size[0];
  const int64_t width = size[1] < 0 ? picture.width() : size[1];

  Tensor tensor(DType::kFloat32, channels_last ? std::vector<int64_t>{1, height, width, channels}
                                               : std::vector<int64_t>{1, channels, height, width});
  float* elements = tensor.data<float>();
  for (int64_t pixel = 0; pixel < height * width; ++pixel) {
    Color color = picture.Between({pixel / width, height, picture.height()},
                                  {pixel % width, width, picture.width()});
    if (channels == 1) {
      // This is the luma of BT.601.
      color[0] += 0.587f * (color[1] - color[0]) + 0.114f * (color[2] - color[0]);
    } else if (options.bgr) {
      std::swap(color[0], color[2]);
    }
    for (int64_t c = 0; c < channels; ++c) {
      elements[channels_last ? pixel * channels + c : c * height * width + pixel] =
          (color[c] - mean[c]) / deviation[c];
    }
  }
  return tensor;
}

}  // namespace skiff::cli
