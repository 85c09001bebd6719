// From a PNG or JPEG file to a model's input.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "skiff/model.h"

namespace skiff::cli {

struct ImageOptions {
  std::string size;  // "HEIGHTxWIDTH". Empty: what the model declares, or else the image's own.
  // Of pixels from 0 to 1: one value, or one for each channel in the model's order.
  std::vector<float> mean = {0};
  std::vector<float> deviation = {1};
  bool bgr = false;
};

bool IsImage(std::string_view bytes);
// A batch of one, as a viewer shows the image: upright, and over white where it is transparent.
// The declared shape says whether it is grey or in colour, and whether channels come first or last.
Tensor DecodeImage(std::string_view bytes, const TensorInfo& input, const ImageOptions& options);

}  // namespace skiff::cli
