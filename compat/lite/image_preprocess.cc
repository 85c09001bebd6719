// Implements Paddle-Lite's ImagePreprocess.
#include <algorithm>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "lite/api/paddle_image_preprocess.h"
#include "skiff/error.h"

namespace paddle::lite::utils::cv {
namespace {

template <typename Byte>
struct Plane {
  Plane(Byte* pixels, int width, int height, int channels)
      : pixels(pixels), width(width), height(height), channels(channels) {
    if (pixels == nullptr) throw skiff::Error("an image is a null pointer");
    if (width <= 0 || height <= 0)
      throw skiff::Error("an image's width and height must be positive");
  }
  Byte* At(int64_t x, int64_t y) const { return pixels + (y * width + x) * channels; }
  Byte* end() const { return At(0, height); }

  Byte* pixels;
  int width;
  int height;
  int channels;
};
using Source = Plane<const uint8_t>;
using Target = Plane<uint8_t>;

bool HasChromaPlane(ImageFormat format) { return format == NV12 || format == NV21; }
int RedChannelOf(ImageFormat format) { return format == RGB || format == RGBA ? 0 : 2; }

int ChannelsOf(ImageFormat format) {
  if (format == RGBA || format == BGRA) return 4;
  if (format == RGB || format == BGR) return 3;
  if (format == GRAY) return 1;
  throw skiff::Error("this step does not take the image format " + std::to_string(format));
}

template <typename Byte>
Plane<Byte> ChromaAfter(const Plane<Byte>& luma) {
  if (luma.width % 2 != 0 || luma.height % 2 != 0)
    throw skiff::Error("the width and height of an NV12 or NV21 image must be even");
  return {luma.end(), luma.width / 2, luma.height / 2, 2};
}

// Copies into each pixel of the target the one that `find(x, y)` points to.
template <typename Find>
void Rearrange(const Target& target, const Find& find) {
  for (int y = 0; y < target.height; ++y) {
    for (int x = 0; x < target.width; ++x)
      std::copy_n(find(x, y), target.channels, target.At(x, y));
  }
}

struct Color {
  int red;
  int green;
  int blue;
  int alpha = 255;
};

// The weights here and in FromYuv are Lite's: those of BT.601, in 128ths.
template <typename Read>
void Paint(const Target& target, ImageFormat format, const Read& read) {
  const int red = RedChannelOf(format);
  for (int y = 0; y < target.height; ++y) {
    for (int x = 0; x < target.width; ++x) {
      const Color color = read(x, y);
      uint8_t* pixel = target.At(x, y);
      if (format == GRAY) {
        *pixel = (38 * color.red + 75 * color.green + 15 * color.blue) >> 7;
        continue;
      }
      pixel[red] = color.red;
      pixel[1] = color.green;
      pixel[2 - red] = color.blue;
      if (target.channels == 4) pixel[3] = color.alpha;
    }
  }
}

Color FromYuv(int y, int u, int v) {
  const auto clamped = [](int value) { return std::clamp(value, 0, 255); };
  return {clamped(y + ((179 * v) >> 7)), clamped(y - ((44 * u + 91 * v) >> 7)),
          clamped(y + ((227 * u) >> 7))};
}

// The two neighbours of a pixel's centre along one axis.
struct Neighbors {
  int first;
  int second;
  float second_weight;
};

std::vector<Neighbors> NeighborsAlong(int extent, int target_extent) {
  std::vector<Neighbors> all(target_extent);
  for (int i = 0; i < target_extent; ++i) {
    const double center = std::clamp((i + 0.5) * extent / target_extent - 0.5, 0.0, extent - 1.0);
    const int first = static_cast<int>(center);
    all[i] = {first, std::min(first + 1, extent - 1), static_cast<float>(center - first)};
  }
  return all;
}

void Resize(const Source& source, const Target& target) {
  const auto mix = [](float a, float b, const Neighbors& n) {
    return a + (b - a) * n.second_weight;
  };
  const std::vector<Neighbors> columns = NeighborsAlong(source.width, target.width);
  uint8_t* out = target.pixels;
  for (const Neighbors& y : NeighborsAlong(source.height, target.height)) {
    for (const Neighbors& x : columns) {
      for (int c = 0; c < source.channels; ++c) {
        const auto in_row = [&](int row) {
          return mix(source.At(x.first, row)[c], source.At(x.second, row)[c], x);
        };
        // NOLINTNEXTLINE(bugprone-incorrect-roundings): the value is never negative.
        *out++ = static_cast<uint8_t>(mix(in_row(y.first), in_row(y.second), y) + 0.5f);
      }
    }
  }
}

}  // namespace

void ImagePreprocess::image_convert(const uint8_t* source, uint8_t* target, ImageFormat from,
                                    ImageFormat to, int width, int height) const {
  if (from == to) return image_resize(source, target, from, width, height, width, height);
  const Target out(target, width, height, ChannelsOf(to));
  if (HasChromaPlane(from)) {
    const Source luma(source, width, height, 1);
    const Source chroma = ChromaAfter(luma);
    const int u = from == NV12 ? 0 : 1;
    return Paint(out, to, [&](int x, int y) {
      const uint8_t* pair = chroma.At(x / 2, y / 2);
      return FromYuv(*luma.At(x, y), pair[u] - 128, pair[1 - u] - 128);
    });
  }
  const Source in(source, width, height, ChannelsOf(from));
  const int red = RedChannelOf(from);
  Paint(out, to, [&](int x, int y) {
    const uint8_t* pixel = in.At(x, y);
    if (from == GRAY) return Color{*pixel, *pixel, *pixel};
    return Color{pixel[red], pixel[1], pixel[2 - red], in.channels == 4 ? pixel[3] : 255};
  });
}

void ImagePreprocess::image_resize(const uint8_t* source, uint8_t* target, ImageFormat format,
                                   int width, int height, int target_width,
                                   int target_height) const {
  const int channels = HasChromaPlane(format) ? 1 : ChannelsOf(format);
  const Source in(source, width, height, channels);
  const Target out(target, target_width, target_height, channels);
  if (HasChromaPlane(format)) Resize(ChromaAfter(in), ChromaAfter(out));
  Resize(in, out);
}

void ImagePreprocess::image_rotate(const uint8_t* source, uint8_t* target, ImageFormat format,
                                   int width, int height, float degrees) const {
  if (degrees == 180) return image_flip(source, target, format, width, height, XY);
  if (degrees != 90 && degrees != 270)
    throw skiff::Error("an image turns by 90, 180 or 270 degrees");
  const Source in(source, width, height, ChannelsOf(format));
  Rearrange({target, height, width, in.channels}, [&](int x, int y) {
    return degrees == 90 ? in.At(y, height - 1 - x) : in.At(width - 1 - y, x);
  });
}

void ImagePreprocess::image_flip(const uint8_t* source, uint8_t* target, ImageFormat format,
                                 int width, int height, FlipParam flip) const {
  const Source in(source, width, height, ChannelsOf(format));
  Rearrange({target, width, height, in.channels}, [&](int x, int y) {
    return in.At(flip == X ? x : width - 1 - x, flip == Y ? y : height - 1 - y);
  });
}

void ImagePreprocess::image_crop(const uint8_t* source, uint8_t* target, ImageFormat format,
                                 int width, int height, int left, int top, int target_width,
                                 int target_height) const {
  const Source in(source, width, height, ChannelsOf(format));
  const Target out(target, target_width, target_height, in.channels);
  if (left < 0 || top < 0 || left > width - target_width || top > height - target_height)
    throw skiff::Error("the part to crop is not inside the image");
  Rearrange(out, [&](int x, int y) { return in.At(left + x, top + y); });
}

void ImagePreprocess::image_to_tensor(const uint8_t* source, Tensor* tensor, ImageFormat format,
                                      int width, int height, LayoutType layout, const float* means,
                                      const float* scales) const {
  if (!tensor || !means || !scales) throw skiff::Error("an argument is a null pointer");
  const bool is_planar = layout == LayoutType::kNCHW;
  if (!is_planar && layout != LayoutType::kNHWC)
    throw skiff::Error("an image's tensor has the layout kNCHW or kNHWC");
  const Source in(source, width, height, ChannelsOf(format));
  const int channels = std::min(in.channels, 3);
  const int64_t area = int64_t{width} * height;
  auto* out = tensor->mutable_data<float>();
  const lite_api::shape_t shape = tensor->shape();
  if (std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()) / channels < area)
    throw skiff::Error("the tensor is too small for the image: call Resize first");
  for (int64_t i = 0; i < area; ++i) {
    for (int c = 0; c < channels; ++c) {
      const float value = source[i * in.channels + c];
      out[is_planar ? c * area + i : i * channels + c] = (value - means[c]) * scales[c];
    }
  }
}

}  // namespace paddle::lite::utils::cv
