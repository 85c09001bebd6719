// Lowers fused elementwise steps.
#pragma once

#include <vector>

#include "backends/cuda/step.h"
#include "backends/gpu/fusion.h"

namespace skiff::cuda {

// A fault in a routine has the step ~i, where i is the index of the operation in the layout.
Step Lower(const std::vector<gpu::Routine>& routines);

}  // namespace skiff::cuda
