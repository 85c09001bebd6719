#include "preprocess/resize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

namespace skiff::tasks {
namespace {

// The neighbouring pixels along one axis that a sample is made of.
struct Taps {
  int first = 0;
  std::vector<float> weights;
};

double Sinc(double x) {
  const double angle = std::numbers::pi * x;
  return x == 0 ? 1 : std::sin(angle) / angle;
}

struct Kernel {
  double radius;
  double (*weight)(double distance);
};

Kernel PillowKernel(Filter filter) {
  switch (filter) {
    case Filter::kPillowBox:
      return {0.5, [](double x) { return x > -0.5 && x <= 0.5 ? 1.0 : 0.0; }};
    case Filter::kPillowLinear:
      return {1, [](double x) { return 1 - std::abs(x); }};
    case Filter::kPillowHamming:
      return {1, [](double x) { return Sinc(x) * (0.54 + 0.46 * std::cos(std::numbers::pi * x)); }};
    case Filter::kPillowCubic:  // This is the Catmull-Rom spline.
      return {2, [](double x) {
                const double t = std::abs(x);
                return t < 1 ? (1.5 * t - 2.5) * t * t + 1 : (1 - t) * (2 - t) * (2 - t) / 2;
              }};
    default:
      return {3, [](double x) { return Sinc(x) * Sinc(x / 3); }};
  }
}

// Weighs the pixels from `first` to `last`, of which those outside the picture read its edge.
template <typename Weight>
Taps Weigh(double first, double last, int extent, Weight weight) {
  const auto inside = [&](int pixel) { return std::clamp(pixel, 0, extent - 1); };
  const auto from = static_cast<int>(std::floor(first));
  const int to = std::max(static_cast<int>(std::floor(last)), from);
  Taps taps = {inside(from), std::vector<float>(inside(to) - inside(from) + 1)};
  for (int pixel = from; pixel <= to; ++pixel)
    taps.weights[inside(pixel) - taps.first] += static_cast<float>(weight(pixel));
  const double sum = std::accumulate(taps.weights.begin(), taps.weights.end(), 0.0);
  if (sum == 0) return {taps.first, {1}};
  for (float& share : taps.weights) share = static_cast<float>(share / sum);
  return taps;
}

// Pillow's nearest and box filters pick a side where a centre falls on an edge, so the centres are
// worked out with its roundings.
std::vector<double> PillowCentres(const Axis& axis, int extent, Filter filter) {
  const double step = static_cast<double>(extent) / axis.resized;
  const int64_t first = std::llround(axis.ToPicture(axis.first) / axis.step);
  std::vector<double> centres;
  double sum = step / 2;
  for (int64_t i = filter == Filter::kPillowNearest ? 0 : first; i < first + axis.count; ++i) {
    if (i >= first)
      centres.push_back(filter == Filter::kPillowNearest ? sum
                                                         : (static_cast<double>(i) + 0.5) * step);
    sum += step;
  }
  return centres;
}

Taps PillowTaps(double centre, double step, int extent, Filter filter) {
  if (filter == Filter::kPillowNearest) return Weigh(centre, centre, extent, [](int) { return 1; });
  const Kernel kernel = PillowKernel(filter);
  const double width = std::max(step, 1.0);
  const double reach = kernel.radius * width;
  return Weigh(std::max(centre - reach + 0.5, 0.0),
               std::min(std::floor(centre + reach + 0.5), 1.0 * extent) - 1, extent,
               [&](int pixel) { return kernel.weight((pixel - centre + 0.5) * (1 / width)); });
}

// `shrinks` tells whether no axis of the picture grows.
Taps OpenCvTaps(const Axis& axis, int position, int extent, Filter filter, bool shrinks) {
  const double start = axis.ToPicture(position);
  const double centre = axis.ToPicture(position + 0.5);
  const double end = axis.ToPicture(position + 1);
  if (filter == Filter::kLanczos) {
    return Weigh(centre - 3.5, centre + 3.5, extent, [&](int pixel) {
      return Sinc(pixel + 0.5 - centre) * Sinc((pixel + 0.5 - centre) / 4);
    });
  }
  if (shrinks) {
    return Weigh(start, std::min(end, extent - 1.0), extent, [&](int pixel) {
      return std::min(end, pixel + 1.0) - std::max<double>(start, pixel);
    });
  }
  const double beyond = std::max((end - std::floor(start) - 1) / axis.step, 0.0);
  return Weigh(start, start + 1, extent,
               [&](int pixel) { return pixel > start ? beyond : 1 - beyond; });
}

float RoundedToByte(float level) {
  // A cast vectorises on every CPU, and rounds rightly here since the level is not negative.
  const float raised = std::clamp(level, 0.0F, 255.0F) + 0.5F;
  return static_cast<float>(static_cast<int>(raised));
}

void FilterRow(const uint8_t* row, const std::vector<Taps>& across, bool round, float* out) {
  for (const Taps& taps : across) {
    std::array<float, 3> sums{};
    const uint8_t* pixel = row + int64_t{taps.first} * 3;
    for (const float weight : taps.weights) {
      for (float& sum : sums) sum += weight * static_cast<float>(*pixel++);
    }
    for (const float sum : sums) *out++ = round ? RoundedToByte(sum) : sum;
  }
}

}  // namespace

Image ResizeOnHost(const Image& picture, const Canvas& canvas, Filter filter) {
  CheckImageSize(canvas.across.count, canvas.down.count);
  const bool is_pillow = filter >= Filter::kPillowNearest;
  const bool shrinks = canvas.across.step >= 1 && canvas.down.step >= 1;
  const auto all_taps = [&](const Axis& axis, int extent) {
    std::vector<Taps> taps(axis.count);
    const std::vector<double> centres =
        is_pillow ? PillowCentres(axis, extent, filter) : std::vector<double>();
    for (int i = 0; i < axis.count; ++i) {
      taps[i] = is_pillow ? PillowTaps(centres[i], 1.0 * extent / axis.resized, extent, filter)
                          : OpenCvTaps(axis, axis.first + i, extent, filter, shrinks);
    }
    return taps;
  };
  const std::vector<Taps> across = all_taps(canvas.across, picture.width());
  const std::vector<Taps> down = all_taps(canvas.down, picture.height());

  // The rows that have been filtered across are kept in a ring, as long as the widest filter.
  int64_t ring = 1;
  for (const Taps& taps : down) ring = std::max(ring, std::ssize(taps.weights));
  CheckImageSize(canvas.across.count, ring);
  const int64_t length = int64_t{canvas.across.count} * 3;
  std::vector<float> rows(ring * length);
  std::vector<int64_t> numbers(ring, -1);

  Image image(canvas.across.count, canvas.down.count);
  uint8_t* out = image.data();
  std::vector<float> sums(length);
  for (const Taps& taps : down) {
    std::ranges::fill(sums, 0.0F);
    int64_t number = taps.first;
    for (const float weight : taps.weights) {
      float* row = rows.data() + number % ring * length;
      if (numbers[number % ring] != number)
        FilterRow(picture.data() + number * picture.width() * 3, across, is_pillow, row);
      numbers[number % ring] = number;
      for (int64_t i = 0; i < length; ++i) sums[i] += weight * row[i];
      ++number;
    }
    for (const float sum : sums) *out++ = static_cast<uint8_t>(RoundedToByte(sum));
  }
  return image;
}

}  // namespace skiff::tasks
