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

// CanUseTma must hold for `args`. Each copy then brings `rows` rows of `row_bytes`, which are a
// chunk or half of one, and are swizzled over that width.
TensorMap EncodeTensorMap(const GemmArgs& args, int rows, int row_bytes = kChunkBytes);

// These do the same for a result or a residual. Each copy moves `tile_rows` rows of 128 bytes.
bool CanUseTma(const Matrix& matrix, int rows, int columns);
CUtensorMap EncodeTensorMap(const Matrix& matrix, int rows, int columns, int tile_rows);

}  // namespace skiff::cuda
