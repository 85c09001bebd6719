// The launchers of the kernels at a model's two ends: from pictures, and to classes.
#pragma once

#include <span>

#include "backends/cuda/kernels/kernels.h"
#include "regions/sample.h"

namespace skiff::cuda {

void Launch(const Queue& queue, std::span<const regions::Source> sources, const Sampling& sampling,
            const regions::Batch& batch);

// The scores and the classes are dense.
struct BestClassArgs {
  const void* logits = nullptr;
  DType logits_dtype = DType::kFloat32;
  float* scores = nullptr;
  int64_t* classes = nullptr;
  int rows = 0;
  int columns = 0;
  int row_stride = 0;
};
void Launch(const Queue& queue, const BestClassArgs& args);

}  // namespace skiff::cuda
