// Decides from a layer's weights whether it may use a method that mixes terms which a plain sum
// keeps apart. Such a method errs in proportion to all that it mixes, and is never exact. What
// depends on the input is checked in the run (formats/, ops/winograd_guard.h).
#pragma once

#include <vector>

#include "backends/cpu/gemm/packed_matrix.h"

namespace skiff::cpu {

// Whether the weights suit the inexact GEMM formats. They must be dense in memory.
bool SuitsInexactGemm(const MatrixView& weights, int64_t depth, int64_t columns);

// Returns how much each input channel weighs in a convolution, relative to the heaviest one.
// `weights` are [filter][tap][channel].
std::vector<float> ChannelWeights(const Tensor& weights);

// Whether the weights suit Winograd's convolution, given their ChannelWeights.
bool SuitsWinograd(const Tensor& weights, const std::vector<float>& channel_weights);

}  // namespace skiff::cpu
