// The choice of a product's tiles. It is arithmetic on the extents: nothing is tuned at run time.
#pragma once

#include "backends/cuda/kernels/kernels.h"

namespace skiff::cuda {

Tiling ChooseTiling(const Queue& queue, const GemmArgs& args);

}  // namespace skiff::cuda
