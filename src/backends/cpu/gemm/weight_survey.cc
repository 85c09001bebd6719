// Looks for the weights that were designed rather than trained: integers, and patterns of zeros.
#include "backends/cpu/gemm/weight_survey.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/host.h"

namespace skiff::cpu {
namespace {

// Whether the weights are whole numbers or simple binary fractions, not all zero. Their plain sum
// over small integers is exact, and a model may rely on that.
bool CanSumExactly(const float* weights, int64_t count, int64_t stride) {
  constexpr float kFinestDenominator = 1024;
  bool has_nonzero = false;
  for (int64_t i = 0; i < count; ++i) {
    const float multiple = weights[i * stride] * kFinestDenominator;
    if (multiple != std::rint(multiple)) return false;
    has_nonzero |= multiple != 0;
  }
  return has_nonzero;
}

// Whether the weights are far from overflow, and no column of them sums exactly.
bool AreOrdinary(const MatrixView& weights, int64_t depth, int64_t columns) {
  constexpr float kLongest = 1e18F;
  for (int64_t j = 0; j < columns; ++j) {
    if (CanSumExactly(weights.data + j * weights.column_stride, depth, weights.depth_stride))
      return false;
  }
  return Kernels().length(weights.data, depth * columns) < kLongest;
}

// Whether the weights of one channel dwarf all the others of this filter.
bool PicksOneChannel(const float* filter, int64_t depth, int64_t channels) {
  const float least = Kernels().length(filter, depth) * 0x1p-10F;
  int64_t picked = -1;
  for (int64_t k = 0; k < depth; ++k) {
    if (std::abs(filter[k]) < least) continue;
    if (picked >= 0 && picked != k % channels) return false;
    picked = k % channels;
  }
  return channels > 1;
}

}  // namespace

// From about half zeros, no row has enough large elements, and scaling it would be wasted.
bool SuitsInexactGemm(const MatrixView& weights, int64_t depth, int64_t columns) {
  constexpr int64_t kSamples = 509;
  int64_t zeros = 0;
  for (int64_t i = 0; i < kSamples; ++i) zeros += weights.data[i * 7919 % (depth * columns)] == 0;
  return zeros < kSamples / 2 && AreOrdinary(weights, depth, columns);
}

std::vector<float> ChannelWeights(const Tensor& weights) {
  const int64_t channels = weights.shape()[2];
  const int64_t depth = weights.shape()[1] * channels;
  std::vector<float> squares(depth);
  Kernels().add_unit_squares(
      {weights.data<float>(), depth, squares.data(), 0, weights.shape()[0], depth});
  for (int64_t k = channels; k < depth; ++k) squares[k % channels] += squares[k];
  squares.resize(channels);
  const float heaviest = std::sqrt(std::ranges::max(squares));
  for (float& square : squares) square = square == 0 ? 0 : std::sqrt(square) / heaviest;
  return squares;
}

// The run checks that the cells of a tile are of like size. That protects a filter only if it sees
// what the others see, so it may not skip a channel that they use, or many of its taps.
bool SuitsWinograd(const Tensor& weights, const std::vector<float>& channel_weights) {
  constexpr int64_t kWeightsPerZero = 8;
  const int64_t filters = weights.shape()[0];
  const int64_t taps = weights.shape()[1];
  const int64_t channels = weights.shape()[2];
  const int64_t depth = taps * channels;
  for (int64_t filter = 0; filter < filters; ++filter) {
    const float* own = weights.data<float>() + filter * depth;
    if (PicksOneChannel(own, depth, channels)) return false;
    const int64_t all_zeros = std::count(own, own + depth, 0.0F);
    if (all_zeros == 0 || all_zeros == depth) continue;
    int64_t zeros = 0;
    int64_t used = 0;
    for (int64_t channel = 0; channel < channels; ++channel) {
      if (channel_weights[channel] == 0) continue;
      int64_t zero_taps = 0;
      for (int64_t tap = 0; tap < taps; ++tap) zero_taps += own[tap * channels + channel] == 0;
      if (zero_taps == taps) return false;
      zeros += zero_taps;
      used += taps;
    }
    if (zeros * kWeightsPerZero > used) return false;
  }
  return AreOrdinary({weights.data<float>(), 1, depth}, depth, filters);
}

}  // namespace skiff::cpu
