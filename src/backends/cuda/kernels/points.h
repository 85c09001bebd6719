// The arguments of the kernel that samples images at points (see ir::SamplePoints).
#pragma once

#include "backends/cuda/kernels/kernels.h"

namespace skiff::cuda {

struct SamplePointsArgs {
  static constexpr int kMostLevels = 6;
  // It is [N, G, Q, P], and holds floats.
  struct Points {
    const float* data = nullptr;
    int strides[4] = {};
  };
  struct Level {
    Image images;  // It describes the first group.
    int group_stride = 0;
    int points = 0;
    Points y;
    Points x;
    Points weights;
  };

  Level levels[kMostLevels];
  int points = 0;  // All the levels have this many for each query.
  int rows = 0;    // The result's matrix is [N * Q * G, C].
  int channels = 0;
  Divisor queries;
  Divisor groups;
  EpilogueArgs epilogue;
};
void Launch(const Queue& queue, const SamplePointsArgs& args);

}  // namespace skiff::cuda
