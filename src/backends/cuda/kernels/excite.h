// The arguments of the kernel that computes a squeeze-excite gate (see gpu/excite.h).
#pragma once

#include "backends/cuda/kernels/kernels.h"

namespace skiff::cuda {

struct ExciteArgs {
  static constexpr int kMostChannels = 1024;
  struct Functions {
    static constexpr int kMost = 3;
    int count = 0;
    ir::Function at[kMost];
  };

  SumRows mean;  // Its epilogue is that of the second layer, and its groups are the images.
  // The weights are [inputs, outputs], with their rows padded to whole quads. The bias follows the
  // first layer's as one more row.
  const float* weights[2] = {};
  int hidden = 0;
  int outputs = 0;
  Functions of_means;
  Functions activation;
};
void Launch(const Queue& queue, const ExciteArgs& args);

}  // namespace skiff::cuda
