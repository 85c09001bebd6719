// A product's input as Hopper's copy engine reads it: rows of a matrix, or windows of an image.
#pragma once

#include <cuda.h>

#include "backends/cuda/kernels/kernels.h"

namespace skiff::cuda {

struct TensorMap {
  CUtensorMap map;
  bool is_im2col = false;
};

// For an input that CanStream, in boxes of `rows` rows and one chunk.
TensorMap EncodeTensorMap(const GemmArgs& args, int rows);

}  // namespace skiff::cuda
