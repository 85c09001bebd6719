// Makes a model's input from 8-bit pictures, on the device that holds them.
#pragma once

#include <array>
#include <vector>

#include "skiff/export.h"
#include "skiff/tensor.h"

namespace skiff {

// What one image of a batch shows.
struct Region {
  Tensor picture;  // uint8 [height, width, 3]. A sample outside it reads the nearest pixel.
  // The affine map, by rows, from (x, y, 1) in the image to the picture. In both, a pixel's centre
  // has whole coordinates.
  std::array<double, 6> to_picture = {1, 0, 0, 0, 1, 0};
  // The part of the image that is sampled. The rest is padding.
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;
};

struct Sampling {
  // The filters are OpenCV's, which do not widen when they shrink a picture. kNearest takes the
  // pixel at or before the sample.
  enum class Filter { kNearest, kLinear, kCubic };
  Filter filter = Filter::kLinear;
  // Channel c of the image is `picture[channels[c]] * scale[c] + shift[c]`, or `padding[c]`.
  std::array<int, 3> channels = {0, 1, 2};
  std::array<float, 3> scale = {1, 1, 1};
  std::array<float, 3> shift = {0, 0, 0};
  std::array<float, 3> padding = {0, 0, 0};
  // Rounds each sample to a byte first, as resizing an 8-bit picture does.
  bool round = true;
};

// Fills `batch`, which is float32 [regions, 3, height, width]. It and the pictures are all in host
// memory, or all on one GPU. There the work is only queued, on the cudaStream_t `stream`, and the
// pictures must live until it has ended, as it has once a session on that stream has run.
SKIFF_API void SampleRegions(const std::vector<Region>& regions, const Sampling& sampling,
                             Tensor& batch, void* stream = nullptr);

}  // namespace skiff
