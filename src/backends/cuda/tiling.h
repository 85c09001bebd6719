// Chooses a GEMM's tile size and its split-K factor from a cost model. Nothing is tuned at run
// time.
#pragma once

#include <functional>

#include "backends/cuda/kernels/kernels.h"

namespace skiff::cuda {

Tiling ChooseTiling(const Queue& queue, const GemmArgs& args);

// The terms of the cost model (see tiling.cc), and its result.
struct TilingCost {
  int64_t chunks = 0;
  int64_t waves = 0;
  double microseconds = 0;
};
// Visits the tilings that ChooseTiling compares.
void ForEachTiling(const Queue& queue, const GemmArgs& args, bool uses_tma,
                   const std::function<void(const Tiling&, const TilingCost&)>& visit);

}  // namespace skiff::cuda
