// Runs a depthwise convolution and the pointwise one that reads it in one kernel.
#pragma once

#include "backends/cuda/kernels/kernels.h"

namespace skiff::cuda {

// Wider layers are bound by arithmetic, which the tiled kernels do better.
inline constexpr int kMostSeparableChannels = 48;

// Returns false, and launches nothing, if the layers do not suit the kernel. It does not store the
// first one's result.
bool TryLaunchSeparable(const Queue& queue, const Depthwise& first, const GemmArgs& second);

}  // namespace skiff::cuda
