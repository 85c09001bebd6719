#include "quantize/statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace skiff::quantize {
namespace {

constexpr int64_t kKeptElements = 1 << 20;
constexpr int64_t kLeastRows = 1024;
constexpr int64_t kMostRows = 8192;
// A channel's margin is this many times the mean square of the halves' relative disagreement.
constexpr float kMargin = 10;
// One sample has no other to disagree with, and is taken to do so by this much.
constexpr float kUsualDisagreement = 0.2F;

// Takes in one row of `count` lanes. The compiler makes vector code of this.
void AddLanes(const float* x, int64_t count, float* __restrict low, float* __restrict high,
              double* __restrict sums) {
  for (int64_t i = 0; i < count; ++i) {
    low[i] = x[i] < low[i] ? x[i] : low[i];
    high[i] = x[i] > high[i] ? x[i] : high[i];
    sums[i] += x[i];
  }
}

void AddPlane(const float* x, int64_t count, float& low, float& high, double& sum) {
  constexpr int64_t kLanes = 16;
  std::array<float, kLanes> lows, highs;
  std::array<double, kLanes> sums = {};
  lows.fill(low);
  highs.fill(high);
  for (int64_t i = 0; i < count; i += kLanes)
    AddLanes(x + i, std::min(kLanes, count - i), lows.data(), highs.data(), sums.data());
  low = std::ranges::min(lows);
  high = std::ranges::max(highs);
  for (const double part : sums) sum += part;
}

}  // namespace

Statistics::Statistics(const Site& site, size_t samples)
    : channels_first_(site.channels_first),
      quota_(CeilDiv(std::clamp(kKeptElements / site.channels, kLeastRows, kMostRows),
                     static_cast<int64_t>(samples))),
      sums_(site.channels),
      steps_(site.channels) {
  lows_.fill(std::vector<float>(site.channels, INFINITY));
  highs_.fill(std::vector<float>(site.channels, -INFINITY));
}

void Statistics::Add(const Tensor& tensor) {
  const Ints& shape = tensor.shape();
  if (tensor.dtype() != DType::kFloat32 || shape.size() < 2 ||
      (channels_first_ ? shape.size() != 4 || shape[1] != channels()
                       : shape.back() != channels())) {
    is_usable_ = false;
  }
  if (!is_usable_ || tensor.size() == 0) return;
  if (shape.size() == 4) {
    height_ = shape[channels_first_ ? 2 : 1];
    width_ = shape[channels_first_ ? 3 : 2];
  }
  const int64_t rows = tensor.size() / channels();
  const int64_t inner = channels_first_ ? height_ * width_ : 1;
  const auto* x = tensor.data<float>();
  float* low = lows_[samples_ % 2].data();
  float* high = highs_[samples_++ % 2].data();
  for (int64_t outer = 0; outer < rows / inner; ++outer, x += channels() * inner) {
    if (inner == 1) AddLanes(x, channels(), low, high, sums_.data());
    for (int64_t c = 0; inner > 1 && c < channels(); ++c)
      AddPlane(x + c * inner, inner, low[c], high[c], sums_[c]);
  }
  is_usable_ = std::ranges::all_of(sums_, [](double sum) { return std::isfinite(sum); });
  KeepRows(tensor.data<float>(), rows, inner);
  count_ += rows;
  items_ += shape[0];
}

void Statistics::KeepRows(const float* elements, int64_t rows, int64_t inner) {
  const auto start = [&](int64_t row) {
    return elements + row / inner * inner * channels() + row % inner;
  };
  const int64_t count = std::min(quota_, rows);
  for (int64_t i = 0; i < count; ++i) {
    // The golden ratio spreads the rows evenly, and never falls into step with an image's width.
    const double place = std::fmod(static_cast<double>(kept()) * std::numbers::phi, 1);
    const int64_t row = count == rows ? i : static_cast<int64_t>(place * static_cast<double>(rows));
    const float* x = start(row);
    const float* next = start((row + 1) % rows);
    for (int64_t c = 0; c < channels(); ++c) {
      rows_.push_back(x[c * inner]);
      const double step = double{x[c * inner]} - next[c * inner];
      steps_[c] += step * step;
    }
  }
}

bool Statistics::StartsAtZero() const {
  return std::min(std::ranges::min(lows_[0]), std::ranges::min(lows_[1])) == 0;
}

std::vector<float> Statistics::Extremes(const Halves& halves, float sign) const {
  // A channel's reach is how far its extreme lies from its mean.
  std::vector<float> reaches(channels()), live;
  float squares = 0;
  for (int64_t c = 0; c < channels(); ++c) {
    const auto reach = [&](int half) { return std::max(sign * (halves[half][c] - Mean(c)), 0.0F); };
    reaches[c] = std::max(reach(0), reach(1));
    if (reaches[c] == 0) continue;
    live.push_back(reaches[c]);
    const float share = samples_ > 1 ? (reach(0) - reach(1)) / reaches[c] : kUsualDisagreement;
    squares += share * share;
  }
  const float doubt = live.empty() ? 0 : squares / static_cast<float>(live.size());
  std::ranges::sort(live);
  const float median = live.empty() ? 0 : live[live.size() / 2];
  // The widest channel is the extreme of many, and so is known better than the others.
  const float limit = std::ranges::max(reaches) * (1 + doubt);
  for (int64_t c = 0; c < channels(); ++c) {
    const float margin = kMargin * doubt * std::max(reaches[c], median);
    reaches[c] = Mean(c) + sign * std::min(reaches[c] + margin, limit);
  }
  return reaches;
}

std::vector<float> Statistics::Variances() const {
  std::vector<float> means(channels()), variances(channels());
  for (int64_t c = 0; c < channels(); ++c) means[c] = Mean(c);
  for (int64_t row = 0; row < kept(); ++row) {
    const std::span<const float> x = Row(row);
    for (size_t c = 0; c < x.size(); ++c) variances[c] += (x[c] - means[c]) * (x[c] - means[c]);
  }
  for (float& variance : variances) variance /= static_cast<float>(kept());
  return variances;
}

float Statistics::Smoothness() const {
  const std::vector<float> variances = Variances();
  double sum = 0;
  for (int64_t c = 0; c < channels(); ++c) {
    if (variances[c] > 0)
      sum += std::max(1 - steps_[c] / (2.0 * variances[c] * static_cast<double>(kept())), 0.0);
  }
  return static_cast<float>(sum / static_cast<double>(channels()));
}

}  // namespace skiff::quantize
