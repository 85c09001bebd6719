// What calibration learns about a tensor: the range and mean of each channel, and a selection of
// its rows. A row holds all channels of one pixel or token.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "quantize/sites.h"

namespace skiff::quantize {

class Statistics {
 public:
  // Add will be called `samples` times.
  Statistics(const Site& site, size_t samples);

  void Add(const Tensor& tensor);

  // False if the tensor was empty, not finite, or not of the expected shape.
  bool is_usable() const { return is_usable_ && count_ > 0; }
  int64_t channels() const { return std::ssize(sums_); }
  // The number of rows that were seen, and of the items of their batches.
  int64_t count() const { return count_; }
  int64_t items() const { return items_; }
  // The extents of the last image.
  int64_t height() const { return height_; }
  int64_t width() const { return width_; }

  // These are the extremes that other data is expected to reach. They lie further out than the
  // samples' own, the more so the more the even and the odd samples disagree.
  std::vector<float> Lows() const { return Extremes(lows_, -1); }
  std::vector<float> Highs() const { return Extremes(highs_, 1); }
  // Whether the least element is zero, as after a ReLU.
  bool StartsAtZero() const;
  float Mean(int64_t channel) const {
    return static_cast<float>(sums_[channel] / static_cast<double>(count_));
  }
  std::vector<float> Variances() const;
  // The correlation of neighbouring pixels, from 0 to 1.
  float Smoothness() const;

  int64_t kept() const { return std::ssize(rows_) / channels(); }
  std::span<const float> Row(int64_t index) const {
    return std::span(rows_).subspan(index * channels(), channels());
  }

 private:
  using Halves = std::array<std::vector<float>, 2>;  // For the even and the odd samples.

  std::vector<float> Extremes(const Halves& halves, float sign) const;
  void KeepRows(const float* elements, int64_t rows, int64_t inner);

  bool channels_first_;
  bool is_usable_ = true;
  int64_t quota_;  // A sample gives this many rows.
  size_t samples_ = 0;
  int64_t count_ = 0;
  int64_t items_ = 0;
  int64_t height_ = 1;
  int64_t width_ = 1;
  Halves lows_;
  Halves highs_;
  std::vector<double> sums_;
  std::vector<float> rows_;
  std::vector<double> steps_;  // The squared differences between those rows and the next pixel's.
};

}  // namespace skiff::quantize
