// A product's input as Hopper's copy engine reads it: rows of a matrix, or windows of an image.
#pragma once

#include <cuda.h>

#include "backends/cuda/kernels/kernels.h"

namespace skiff::cuda {

struct InputMap {
  CUtensorMap map;
  bool windows = false;
};

// For an input that CanStream, in boxes of `rows` rows and one chunk.
InputMap MapInput(const ProductArgs& args, int rows);

}  // namespace skiff::cuda
