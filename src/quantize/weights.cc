#include "quantize/weights.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

namespace skiff::quantize {
namespace {

using Floats = std::vector<float>;

// Channels make up for each other in blocks of this many, since the work grows with the square.
constexpr int64_t kBlock = 256;
constexpr int64_t kMostRows = 2048;

void AddMultiple(float factor, const float* __restrict x, float* __restrict sum, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sum[i] += factor * x[i];
}

// Returns L of L D L', the covariance of these channels after their gains. Its diagonal is raised,
// so that chance correlations in a few rows count for little.
std::vector<double> Feedback(const Statistics& input, const Coding& coding,
                             std::span<const int64_t> channels) {
  const int64_t n = std::ssize(channels);
  const int64_t rows = std::min(input.kept(), kMostRows);
  Floats covariance(n * n), means(n), x(n);
  for (int64_t i = 0; i < n; ++i) means[i] = input.Mean(channels[i]);
  for (int64_t row = 0; row < rows; ++row) {
    const std::span<const float> values = input.Row(row * input.kept() / rows);
    for (int64_t i = 0; i < n; ++i)
      x[i] = (values[channels[i]] - means[i]) / (coding.gains[channels[i]] * coding.step);
    for (int64_t i = 0; i < n; ++i) AddMultiple(x[i], x.data(), &covariance[i * n], i + 1);
  }
  double trace = 0;
  for (int64_t i = 0; i < n; ++i) trace += covariance[i * n + i];
  const double ridge = (0.02 + 0.25 * static_cast<double>(n) / static_cast<double>(rows)) * trace /
                       static_cast<double>(n);
  std::vector<double> lower(n * n), pivots(n), scaled(n);
  for (int64_t i = 0; i < n; ++i) {
    double* own = &lower[i * n];
    for (int64_t k = 0; k < i; ++k) {
      scaled[k] = covariance[i * n + k] -
                  std::inner_product(scaled.begin(), scaled.begin() + k, &lower[k * n], 0.0);
      own[k] = scaled[k] / pivots[k];
    }
    pivots[i] = covariance[i * n + i] + ridge + 1e-6 -
                std::inner_product(own, own + i, scaled.begin(), 0.0);
  }
  return lower;
}

// Rounds one channel's weights, which are [tap][filter]. Each tap passes its error on to the taps
// on its right and below it.
void RoundTaps(const Layer& layer, float smoothness, float* weights) {
  const int64_t n = layer.filters;
  Floats errors(n);
  for (int64_t tap = 0; tap < layer.taps(); ++tap, weights += n) {
    for (int64_t i = 0; i < n; ++i) {
      const float rounded = RoundToEven(std::min(std::max(weights[i], -127.0F), 127.0F));
      errors[i] = weights[i] - rounded;
      weights[i] = rounded;
    }
    const bool has_right = tap % layer.width + 1 < layer.width;
    const bool has_below = tap / layer.width + 1 < layer.height;
    if (has_right) AddMultiple(smoothness, errors.data(), weights + n, n);
    if (has_below) AddMultiple(smoothness, errors.data(), weights + layer.width * n, n);
    if (has_right && has_below)
      AddMultiple(-smoothness * smoothness, errors.data(), weights + (layer.width + 1) * n, n);
  }
}

// Rounds weights that are [channel][tap][filter]. The channels that vary most go first, while
// there are still others to make up for them.
void RoundAll(const Layer& layer, const Statistics& input, const Coding& coding, Floats& weights) {
  const int64_t size = layer.taps() * layer.filters;
  const float smoothness = 0.9F * std::pow(input.Smoothness(), static_cast<float>(layer.dilation));
  if (layer.groups > 1) {
    for (int64_t i = 0; i < layer.depth; ++i) RoundTaps(layer, smoothness, &weights[i * size]);
    return;
  }
  const Floats variances = input.Variances();
  std::vector<int64_t> order(layer.depth);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, {}, [&](int64_t c) { return variances[c] / (coding.gains[c] * coding.gains[c]); });
  for (int64_t end = layer.depth; end > 0; end -= kBlock) {
    const int64_t n = std::min(kBlock, end);
    const std::span<const int64_t> block(&order[end - n], n);
    const std::vector<double> lower = Feedback(input, coding, block);
    Floats errors(n * size);
    for (int64_t k = n; k-- > 0;) {
      float* own = &weights[block[k] * size];
      std::copy_n(own, size, &errors[k * size]);
      for (int64_t j = k + 1; j < n; ++j)
        AddMultiple(static_cast<float>(lower[j * n + k]), &errors[j * size], own, size);
      RoundTaps(layer, smoothness, own);
      AddMultiple(-1, own, &errors[k * size], size);
    }
  }
}

// Returns the share of its places at which each tap lies within the image, and not in the padding.
Floats CoverageOf(const Layer& layer, const Statistics& input) {
  const auto along = [&](int64_t index, int64_t size, int64_t extent) {
    const auto distance = static_cast<float>(std::abs(2 * index + 1 - size) * layer.dilation) / 2;
    return layer.is_padded ? std::max(1 - distance / static_cast<float>(extent), 0.0F) : 1;
  };
  Floats coverage(layer.taps());
  for (int64_t tap = 0; tap < layer.taps(); ++tap) {
    coverage[tap] = along(tap / layer.width, layer.height, input.height()) *
                    along(tap % layer.width, layer.width, input.width());
  }
  return coverage;
}

}  // namespace

std::optional<Int8Weights> RoundWeights(const Layer& layer, const Tensor& weights,
                                        const Statistics& input, const Coding& coding) {
  const auto* source = weights.data<float>();
  if (!std::all_of(source, source + weights.size(), [](float w) { return std::isfinite(w); }))
    return {};
  const int64_t taps = layer.taps();
  // Calls visit(channel, tap, offset in the file, offset in `levels`) for a filter's weights.
  const auto for_each = [&](int64_t filter, const auto& visit) {
    const int64_t first = layer.ChannelOf(filter, 0);
    for (int64_t i = 0; i < layer.depth; ++i) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        visit(first + i, tap, layer.OffsetOf(filter, i) + tap,
              (i * taps + tap) * layer.filters + filter);
      }
    }
  };
  Int8Weights result = {Tensor(DType::kInt8, weights.shape()), Floats(layer.filters),
                        Floats(layer.filters)};
  Floats levels(weights.size());
  for (int64_t filter = 0; filter < layer.filters; ++filter) {
    float largest = 1e-20F;
    for_each(filter, [&](int64_t c, int64_t, int64_t from, int64_t) {
      largest = std::max(largest, std::abs(source[from] * coding.gains[c]));
    });
    const float scale = result.scales[filter] = largest / 127;
    for_each(filter, [&](int64_t c, int64_t, int64_t from, int64_t to) {
      levels[to] = source[from] * coding.gains[c] / scale;
    });
  }
  RoundAll(layer, input, coding, levels);
  if (std::ranges::any_of(levels, [](float level) { return std::isnan(level); })) return {};

  const Floats coverage = CoverageOf(layer, input);
  Floats means(input.channels());
  for (int64_t c = 0; c < input.channels(); ++c) means[c] = input.Mean(c);
  auto* integers = result.integers.data<int8_t>();
  for (int64_t filter = 0; filter < layer.filters; ++filter) {
    const double scale = result.scales[filter];
    double bias = 0;
    for_each(filter, [&](int64_t c, int64_t tap, int64_t from, int64_t to) {
      integers[from] = static_cast<int8_t>(levels[to]);
      bias +=
          coverage[tap] * (double{source[from]} * means[c] - levels[to] * scale * coding.means[c]);
    });
    result.bias[filter] = static_cast<float>(bias);
  }
  return result;
}

}  // namespace skiff::quantize
