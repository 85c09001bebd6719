// Chooses a GEMM's tile size and its split-K factor from a cost model. Nothing is tuned at run
// time.
#pragma once

#include "backends/cuda/kernels/kernels.h"

namespace skiff::cuda {

Tiling ChooseTiling(const Queue& queue, const GemmArgs& args);

}  // namespace skiff::cuda
