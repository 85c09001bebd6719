#include "skiff/image.h"

#include <fmt/ranges.h>

#include <climits>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "errors.h"
#include "image/pixels.h"

namespace skiff {
namespace tasks {
namespace {

int BytesOf(PixelFormat format) {
  switch (format) {
    case PixelFormat::kGrey:
      return 1;
    case PixelFormat::kRgb:
    case PixelFormat::kBgr:
      return 3;
    case PixelFormat::kRgba:
    case PixelFormat::kBgra:
      return 4;
  }
  Fail("{} is not a pixel format", static_cast<int>(format));
}

template <int kBytes, int kRed, int kGreen, int kBlue>
void Convert(const uint8_t* __restrict pixels, int width, uint8_t* __restrict rgb) {
  for (int x = 0; x < width; ++x, pixels += kBytes, rgb += 3) {
    rgb[0] = pixels[kRed];
    rgb[1] = pixels[kGreen];
    rgb[2] = pixels[kBlue];
    if (kBytes == 4 && pixels[3] != 255) {
      for (int c = 0; c < 3; ++c) rgb[c] = OverWhite(rgb[c], pixels[3]);
    }
  }
}

}  // namespace

void ConvertRow(const uint8_t* pixels, PixelFormat format, int width, uint8_t* rgb) {
  switch (format) {
    case PixelFormat::kRgb:
      std::memcpy(rgb, pixels, size_t{3} * width);
      return;
    case PixelFormat::kBgr:
      return Convert<3, 2, 1, 0>(pixels, width, rgb);
    case PixelFormat::kRgba:
      return Convert<4, 0, 1, 2>(pixels, width, rgb);
    case PixelFormat::kBgra:
      return Convert<4, 2, 1, 0>(pixels, width, rgb);
    case PixelFormat::kGrey:
      return Convert<1, 0, 0, 0>(pixels, width, rgb);
  }
}

void LookUpRow(const uint8_t* indices, int bits, const Palette& palette, int width, uint8_t* rgb) {
  const unsigned mask = (1U << bits) - 1;
  for (size_t bit = 0; bit < static_cast<size_t>(width) * bits; bit += bits, rgb += 3) {
    std::memcpy(rgb, &palette[indices[bit / 8] >> (8 - bits - bit % 8) & mask], 3);
  }
}

}  // namespace tasks

Image::Image(int width, int height) {
  tasks::Check(width > 0 && height > 0, "a picture cannot have {}x{} pixels", width, height);
  rgb_ = Tensor(DType::kUInt8, {height, width, 3});
}

Image::Image(Tensor rgb) : rgb_(std::move(rgb)) {
  const std::vector<int64_t>& shape = rgb_.shape();
  tasks::Check(!rgb_.on_gpu(), "a picture must be in host memory");
  tasks::Check(rgb_.dtype() == DType::kUInt8 && shape.size() == 3 && shape[2] == 3,
               "a picture is uint8 [height, width, 3], not {} [{}]", NameOf(rgb_.dtype()),
               fmt::join(shape, ", "));
  tasks::Check(rgb_.size() > 0 && shape[0] <= INT_MAX && shape[1] <= INT_MAX,
               "a picture cannot have {}x{} pixels", shape[1], shape[0]);
}

Image Image::FromPixels(const void* pixels, int width, int height, int64_t row_bytes,
                        PixelFormat format) {
  Image image(width, height);
  tasks::Check(pixels != nullptr, "the pixels are a null pointer");
  tasks::Check(height == 1 || std::abs(row_bytes) >= int64_t{width} * tasks::BytesOf(format),
               "rows of {} pixels cannot be {} bytes apart", width, row_bytes);
  for (int64_t y = 0; y < height; ++y) {
    tasks::ConvertRow(static_cast<const uint8_t*>(pixels) + y * row_bytes, format, width,
                      image.data() + y * width * 3);
  }
  return image;
}

}  // namespace skiff
