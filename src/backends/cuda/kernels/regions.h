// The arguments and the launcher of RoIAlign and RoIPool.
#pragma once

#include "backends/cuda/kernels/kernels.h"

namespace skiff::cuda {

// The arguments of ir::RegionPool.
struct RegionPoolArgs {
  enum class Kind { kMax, kAlign, kAlignCentred };
  Kind kind = Kind::kMax;
  Image in;
  int images = 0;
  int channels = 0;
  Matrix boxes;
  Array image_of_box;  // It has one axis.
  int regions = 0;
  Divisor height;
  Divisor width;
  float scale = 1;
  int samples = 0;
  EpilogueArgs epilogue;
  FaultSink sink;
};
void Launch(const Queue& queue, const RegionPoolArgs& args);

}  // namespace skiff::cuda
