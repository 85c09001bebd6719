// Decodes a PNG or JPEG file into a model's input.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "skiff/model.h"

namespace skiff::cli {

struct ImageOptions {
  // The size is "HEIGHTxWIDTH". If it is empty, the model's declared size is used, or else the
  // image's own.
  std::string size;
  // These normalise pixels that run from 0 to 1. Each has one value, or one for each channel in the
  // model's order.
  std::vector<float> mean = {0};
  std::vector<float> deviation = {1};
  bool bgr = false;
};

bool IsImage(std::string_view bytes);
// Returns a batch of one image as a viewer shows it: upright, and over white where it is
// transparent. The declared shape says whether it is grey or in colour, and whether channels come
// first or last.
Tensor DecodeImage(std::string_view bytes, const TensorInfo& input, const ImageOptions& options);

}  // namespace skiff::cli
