// Paddle-Lite's steps on images of 8 bits a channel, whose rows are not padded. Valid as C++11.
// A source and its target must not overlap. Where Lite prints a line and does nothing, this throws.
#pragma once

#include <cstdint>

#include "paddle_api.h"

namespace paddle {
namespace lite {
namespace utils {
namespace cv {

using Tensor = lite_api::Tensor;
using LayoutType = lite_api::DataLayoutType;

// NV21 and NV12 can only be resized, and converted to colour. As in Lite, no step takes the others.
// clang-format off
enum ImageFormat { RGBA, BGRA, RGB, BGR, GRAY, NV21 = 11, NV12, YUV420SP, YUV420P, YUV422, YUV444 };
// clang-format on
// X reverses the order of the rows, and Y that of the columns.
enum FlipParam { XY = -1, X, Y };

struct TransParam {
  int ih;
  int iw;
  int oh;
  int ow;
  FlipParam flip_param;
  float rotate_param;
};

// The short form of each step takes the rest from the constructor, for an image that is first
// converted, then resized, and then given to the other steps.
class LITE_API ImagePreprocess {
 public:
  ImagePreprocess(ImageFormat from, ImageFormat to, TransParam param)
      : from_(from), to_(to), param_(param) {}

  void image_convert(const uint8_t* source, uint8_t* target) const {
    image_convert(source, target, from_, to_);
  }
  void image_convert(const uint8_t* source, uint8_t* target, ImageFormat from,
                     ImageFormat to) const {
    image_convert(source, target, from, to, param_.iw, param_.ih);
  }
  void image_convert(const uint8_t* source, uint8_t* target, ImageFormat from, ImageFormat to,
                     int width, int height) const;

  // It is bilinear.
  void image_resize(const uint8_t* source, uint8_t* target) const {
    image_resize(source, target, to_, param_.iw, param_.ih, param_.ow, param_.oh);
  }
  void image_resize(const uint8_t* source, uint8_t* target, ImageFormat format, int width,
                    int height, int target_width, int target_height) const;

  // It turns clockwise, by 90, 180 or 270 degrees.
  void image_rotate(const uint8_t* source, uint8_t* target) const {
    image_rotate(source, target, to_, param_.ow, param_.oh, param_.rotate_param);
  }
  void image_rotate(const uint8_t* source, uint8_t* target, ImageFormat format, int width,
                    int height, float degrees) const;

  void image_flip(const uint8_t* source, uint8_t* target) const {
    image_flip(source, target, to_, param_.ow, param_.oh, param_.flip_param);
  }
  void image_flip(const uint8_t* source, uint8_t* target, ImageFormat format, int width, int height,
                  FlipParam flip) const;

  void image_crop(const uint8_t* source, uint8_t* target, ImageFormat format, int width, int height,
                  int left, int top, int target_width, int target_height) const;

  // Writes (value - mean) * scale of each channel but alpha. The tensor must have been resized.
  void image_to_tensor(const uint8_t* source, Tensor* tensor, LayoutType layout, const float* means,
                       const float* scales) const {
    image_to_tensor(source, tensor, to_, param_.ow, param_.oh, layout, means, scales);
  }
  void image_to_tensor(const uint8_t* source, Tensor* tensor, ImageFormat format, int width,
                       int height, LayoutType layout, const float* means,
                       const float* scales) const;

 private:
  ImageFormat from_;
  ImageFormat to_;
  TransParam param_;
};

}  // namespace cv
}  // namespace utils
}  // namespace lite
}  // namespace paddle
