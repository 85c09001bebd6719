// The arithmetic of SampleRegions, which the CPU and CUDA share.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "skiff/regions.h"

namespace skiff::regions {

using Filter = Sampling::Filter;

// A Region as plain data, which a kernel can take.
struct Source {
  const uint8_t* pixels;
  int picture_width;
  int picture_height;
  std::array<double, 6> to_picture;
  int left;
  int top;
  int width;
  int height;
};

struct Batch {
  float* data;
  int width;
  int height;
};

constexpr int TapCount(Filter filter) {
  if (filter == Filter::kNearest) return 1;
  return filter == Filter::kLinear ? 2 : 4;
}

// The pixels along one axis that a sample is made of.
template <int kCount>
struct Taps {
  std::array<int, kCount> at;
  std::array<float, kCount> weight;
};

// OpenCV interpolates bytes linearly in fixed point, with weights that are multiples of one over
// this. Rounding as it does gives a model the very pixels that Paddle's own pipelines would.
inline constexpr float kWeightScale = 2048;

template <int kCount>
constexpr Taps<kCount> TapsAt(double position, int extent, bool round) {
  if (round && kCount == 2) position = static_cast<float>(position);
  // Keeping the position above zero lets a cast round it down. The nearest pixel has no margin,
  // since adding one could round a position just under a whole number up to it.
  constexpr int kMargin = kCount == 1 ? 0 : 4;
  const double shifted = std::min(std::max(position + kMargin, 0.0), extent + 2.0 * kMargin);
  const int whole = static_cast<int>(shifted);
  const auto t = static_cast<float>(shifted - whole);
  Taps<kCount> taps{};
  for (int i = 0; i < kCount; ++i)
    taps.at[i] = std::min(std::max(whole - kMargin - (kCount - 1) / 2 + i, 0), extent - 1);
  if constexpr (kCount == 1) {
    taps.weight = {1};
  } else if constexpr (kCount == 2) {
    taps.weight = {1 - t, t};
  } else {
    constexpr float kA = -0.75;  // This is Keys's cubic, with OpenCV's parameter.
    const float u = 1 - t;
    taps.weight = {kA * t * u * u, ((kA + 2) * t - (kA + 3)) * t * t + 1,
                   ((kA + 2) * u - (kA + 3)) * u * u + 1, kA * u * t * t};
  }
  if (!round || kCount != 2) return taps;
  constexpr float kNoFraction = 0x1.8p23F;  // Adding this rounds to a whole number, ties to even.
  for (float& weight : taps.weight)
    weight = (weight * kWeightScale + kNoFraction - kNoFraction) / kWeightScale;
  return taps;
}

// Combines the rows of a sample, each of which has been filtered across.
template <int kCount>
constexpr float FilterDown(const std::array<float, kCount>& rows, const Taps<kCount>& down,
                           bool round) {
  if (round && kCount == 2) {
    int quarters = 0;
    for (int i = 0; i < kCount; ++i)
      quarters +=
          static_cast<int>(down.weight[i] * kWeightScale) * static_cast<int>(rows[i] * 128) >> 16;
    return static_cast<float>((quarters + 2) >> 2);
  }
  float sum = 0;
  for (int i = 0; i < kCount; ++i) sum += down.weight[i] * rows[i];
  // A cast vectorises on every CPU, where a call of round does not.
  const float raised = std::min(std::max(sum, 0.0F), 255.0F) + 0.5F;
  return round ? static_cast<float>(static_cast<int>(raised)) : sum;
}

// Returns the channels of the image's pixel at (x, y).
template <int kCount>
constexpr std::array<float, 3> PixelAt(const Source& source, const Sampling& sampling, int x,
                                       int y) {
  if (x < source.left || x - source.left >= source.width || y < source.top ||
      y - source.top >= source.height)
    return sampling.padding;
  const auto& map = source.to_picture;
  const auto across =
      TapsAt<kCount>(map[0] * x + map[1] * y + map[2], source.picture_width, sampling.round);
  const auto down =
      TapsAt<kCount>(map[3] * x + map[4] * y + map[5], source.picture_height, sampling.round);
  std::array<float, 3> pixel{};
  for (int c = 0; c < 3; ++c) {
    std::array<float, kCount> rows{};
    for (int i = 0; i < kCount; ++i) {
      const uint8_t* row =
          source.pixels + int64_t{down.at[i]} * source.picture_width * 3 + sampling.channels[c];
      for (int j = 0; j < kCount; ++j) rows[i] += across.weight[j] * row[int64_t{across.at[j]} * 3];
    }
    pixel[c] =
        FilterDown<kCount>(rows, down, sampling.round) * sampling.scale[c] + sampling.shift[c];
  }
  return pixel;
}

void SampleOnHost(std::span<const Source> sources, const Sampling& sampling, const Batch& batch);

}  // namespace skiff::regions
