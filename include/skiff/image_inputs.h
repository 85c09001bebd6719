// Makes a model's inputs from a picture, for callers that run it themselves. This is part of the
// task library, Skiff::tasks.
#pragma once

#include <cstddef>
#include <vector>

#include "skiff/export.h"
#include "skiff/image.h"
#include "skiff/model.h"

namespace skiff {

// What is left unset comes from the `inference.yml`, `infer_cfg.yml` or `deploy.yaml` beside the
// model. With no such file, the image has the declared size or else the picture's, and runs from 0
// to 1 in RGB.
struct ImageInputOptions {
  // A bilinear resize to this size replaces the file's resizing, cropping and padding.
  int height = 0;
  int width = 0;
  // (pixel - mean) / deviation, for pixels from 0 to 1, replaces the file's arithmetic and order of
  // colours. Each has one value, or one for each channel in the model's order.
  std::vector<float> mean = {};
  std::vector<float> deviation = {};
  bool bgr = false;
};

// Returns a batch of one, in the model's order: the image at the position `input`, and a detector's
// `im_shape`, `scale_factor`, `im_size` and `im_info`. Other inputs are left undefined. The
// declared shape says whether the image is grey or in colour, and whether channels come first or
// last.
SKIFF_API std::vector<Tensor> ImageInputs(const Model& model, size_t input, const Image& picture,
                                          const ImageInputOptions& options = {});

}  // namespace skiff
