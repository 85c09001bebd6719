#include "image.h"

#include <algorithm>
#include <stdexcept>

#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#include <stb_image.h>

Image::Image(const std::string& path) {
  int stored_channels = 0;
  unsigned char* rgb = stbi_load(path.c_str(), &width_, &height_, &stored_channels, 3);
  if (!rgb) throw std::runtime_error("cannot read " + path + ": " + stbi_failure_reason());
  rgb_.assign(rgb, rgb + 3 * width_ * height_);
  stbi_image_free(rgb);
}

float Image::Sample(float y, float x, int channel) const {
  y = std::min(std::max(y - 0.5f, 0.0f), height_ - 1.0f);
  x = std::min(std::max(x - 0.5f, 0.0f), width_ - 1.0f);
  const int top = static_cast<int>(y);
  const int left = static_cast<int>(x);
  const auto in_row = [&](int row) -> float {
    const unsigned char* pixels = &rgb_[3 * width_ * std::min(row, height_ - 1) + channel];
    const int right = std::min(left + 1, width_ - 1);
    return pixels[3 * left] + (x - left) * (pixels[3 * right] - pixels[3 * left]);
  };
  return in_row(top) + (y - top) * (in_row(top + 1) - in_row(top));
}

std::vector<float> Image::Planes(const Box& region, int height, int width) const {
  std::vector<float> planes;
  for (int channel = 2; channel >= 0; --channel) {
    for (int row = 0; row < height; ++row) {
      const float y = region.top + (row + 0.5f) * region.height() / height;
      for (int column = 0; column < width; ++column) {
        const float x = region.left + (column + 0.5f) * region.width() / width;
        planes.push_back(Sample(y + region.slope * x, x, channel) / 127.5f - 1);
      }
    }
  }
  return planes;
}
