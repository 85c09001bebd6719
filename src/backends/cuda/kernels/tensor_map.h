// Describes a GEMM's input to TMA with a tensor map: a tiled one for the rows of a matrix, or an
// im2col one for the windows of an image.
#pragma once

#include <cuda.h>

#include "backends/cuda/kernels/kernels.h"

namespace skiff::cuda {

struct TensorMap {
  CUtensorMap map;
  bool is_im2col = false;
};

// CanUseTma must hold for `args`. Each copy then brings one chunk of `rows` rows.
TensorMap EncodeTensorMap(const GemmArgs& args, int rows);

}  // namespace skiff::cuda
