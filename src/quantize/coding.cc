#include "quantize/coding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace skiff::quantize {
namespace {

using Floats = std::vector<float>;

// A gain is a channel's range to one of these powers. At 1 the activations lose least, and at 0
// the weights are as they were trained.
constexpr std::array kBalances = {0.0F, 0.25F, 0.5F, 0.625F, 0.75F, 0.875F, 1.0F};
// A channel that the samples hardly woke is given this share of the median channel's range.
constexpr float kLeastRange = 0.1F;
// What is left of the weights' noise after RoundWeights has compensated for it.
constexpr double kWeightNoise = 0.3;
// Gains and shifts cost a little time, so they must lower the noise by this factor.
constexpr double kWorthwhile = 1.25;

float Square(float x) { return x * x; }

// A tensor, and what its layers make of its channels.
class Subject {
 public:
  Subject(const formats::Program& program, ObservedSite observed)
      : site_(*observed.site),
        statistics_(*observed.statistics),
        lows_(statistics_.Lows()),
        highs_(statistics_.Highs()),
        variances_(statistics_.Variances()),
        importance_(site_.channels),
        is_positive_(statistics_.StartsAtZero()) {
    if (is_positive_) std::ranges::fill(lows_, 0);
    for (const Layer& layer : site_.layers) Weigh(program, layer);
    // Zero padding would stand for another value in a shifted tensor.
    is_shifted_ = std::ranges::none_of(site_.layers, &Layer::is_padded);
    const Floats shifted = Needs();
    const bool may_shift = std::exchange(is_shifted_, false);
    const Floats plain = Needs();
    is_shifted_ = may_shift && std::inner_product(plain.begin(), plain.end(), plain.begin(), 0.0) >
                                   kWorthwhile * std::inner_product(shifted.begin(), shifted.end(),
                                                                    shifted.begin(), 0.0);
  }

  // Returns the step that each channel needs, if none of its values is to be clipped.
  Floats Needs() const {
    Floats needs(site_.channels);
    for (size_t c = 0; c < needs.size(); ++c) {
      needs[c] =
          is_shifted_ ? highs_[c] / 255 - lows_[c] / 255 : std::max(-lows_[c], highs_[c]) / 127;
    }
    return needs;
  }

  // Estimates the noise in the layers' results, relative to their variance. `reach` is how many
  // layers the tensor's own noise gets to.
  double Noise(const Floats& gains, size_t reach) const {
    const float step = StepFor(gains);
    double noise = 0;
    for (size_t c = 0; c < gains.size(); ++c)
      noise += static_cast<double>(reach) * Square(step * gains[c]) * importance_[c];
    for (size_t i = 0; i < peaks_.size(); ++i) {
      const Layer& layer = site_.layers[i];
      const float* peak = peaks_[i].data();
      for (int64_t filter = 0; filter < layer.filters; ++filter) {
        const int64_t first = layer.ChannelOf(filter, 0);
        float largest = 0;
        float power = 0;
        for (int64_t c = first; c < first + layer.depth; ++c) {
          largest = std::max(largest, *peak++ * gains[c]);
          power += variances_[c] / Square(gains[c]);
        }
        noise += kWeightNoise * Square(largest / 127) * power * static_cast<double>(layer.taps());
      }
    }
    return noise;
  }

  Coding CodingWith(const Floats& gains) const {
    const float widest = StepFor(gains);
    Coding best;
    double least = INFINITY;
    for (const float share : {1.0F, 0.85F, 0.7F, 0.6F, 0.5F, 0.4F}) {
      Coding coding = Place(gains, widest * share);
      const double loss = Measure(coding);
      if (share != 1 && !(loss < least)) break;
      least = loss;
      best = std::move(coding);
    }
    return best;
  }

 private:
  // Scales each filter so that the layer's results have a variance of 1 between them.
  void Weigh(const formats::Program& program, const Layer& layer) {
    const Tensor weights = program.variables[layer.weights].weight.value().load();
    Floats& peaks = peaks_.emplace_back(layer.filters * layer.depth);
    Floats squares(layer.depth);
    for (int64_t filter = 0; filter < layer.filters; ++filter) {
      const int64_t first = layer.ChannelOf(filter, 0);
      float* peak = &peaks[filter * layer.depth];
      double variance = 0;
      for (int64_t i = 0; i < layer.depth; ++i) {
        squares[i] = 0;
        for (const float w :
             std::span(weights.data<float>() + layer.OffsetOf(filter, i), layer.taps())) {
          squares[i] += w * w;
          peak[i] = std::max(peak[i], std::abs(w));
        }
        variance += squares[i] * variances_[first + i];
      }
      // A filter that gives next to nothing is dead, and has no say.
      const auto norm = static_cast<float>(
          variance > 1e-20 ? 1 / (variance * static_cast<double>(layer.filters)) : 0);
      for (int64_t i = 0; i < layer.depth; ++i) {
        importance_[first + i] += squares[i] * norm;
        peak[i] *= std::sqrt(norm);
      }
    }
  }

  float StepFor(const Floats& gains) const {
    const Floats needs = Needs();
    float step = 0;
    for (size_t c = 0; c < needs.size(); ++c) step = std::max(step, needs[c] / gains[c]);
    return step > 1e-20F ? step : 1.0F / 127;
  }

  // A ReLU's zero goes to the lowest integer, so that the quantiser's clamp can stand in for it.
  // Otherwise each side of a channel's mean gets levels in proportion to its range.
  Coding Place(const Floats& gains, float step) const {
    Coding coding = {step, gains, Floats(gains.size()), {}};
    for (int64_t c = 0; is_shifted_ && c < site_.channels; ++c) {
      const float mean = statistics_.Mean(c);
      const float range = highs_[c] - lows_[c];
      const float below = range > 0 ? (mean - lows_[c]) / range : 0.5F;
      coding.shifts[c] = is_positive_ ? -128 * step : (255 * below - 128) * step - mean / gains[c];
    }
    return coding;
  }

  // Sets the coding's means, and returns the noise that it causes in the layers' results.
  double Measure(Coding& coding) const {
    const size_t channels = coding.gains.size();
    Floats factors(channels), offsets(channels), sums(channels), squares(channels);
    for (size_t c = 0; c < channels; ++c) {
      factors[c] = 1 / (coding.gains[c] * coding.step);
      offsets[c] = coding.shifts[c] / coding.step;
    }
    const auto error = [&](float x, size_t c) {
      const float level = x * factors[c] + offsets[c];
      return RoundToEven(std::min(std::max(level, -128.0F), 127.0F)) - level;
    };
    for (int64_t row = 0; row < statistics_.kept(); ++row) {
      const float* x = statistics_.Row(row).data();
      for (size_t c = 0; c < channels; ++c) {
        const float miss = error(x[c], c);
        sums[c] += miss;
        squares[c] += miss * miss;
      }
    }
    const auto kept = static_cast<float>(statistics_.kept());
    double loss = 0;
    coding.means.resize(channels);
    for (size_t c = 0; c < channels; ++c) {
      coding.means[c] = statistics_.Mean(static_cast<int64_t>(c)) / coding.gains[c] +
                        coding.shifts[c] + sums[c] / kept * coding.step;
      // The kept rows are unlikely to hold a channel's extremes.
      const float extremes = Square(error(lows_[c], c)) + Square(error(highs_[c], c));
      loss += (squares[c] / kept + extremes / kept) * importance_[c] / Square(factors[c]);
    }
    return loss;
  }

  const Site& site_;
  const Statistics& statistics_;
  Floats lows_;
  Floats highs_;
  Floats variances_;
  Floats importance_;          // What a unit of noise in a channel adds to the layers' results.
  std::vector<Floats> peaks_;  // For each layer, the largest weight of each filter and channel.
  bool is_positive_;
  bool is_shifted_ = false;
};

// Returns each channel's range in all the tensors, as a share of the largest.
Floats RangesOf(const std::vector<Subject>& subjects) {
  Floats ranges;
  for (const Subject& subject : subjects) {
    const Floats needs = subject.Needs();
    const double mean = std::reduce(needs.begin(), needs.end(), 0.0) + 1e-30;
    ranges.resize(needs.size());
    for (size_t c = 0; c < needs.size(); ++c)
      ranges[c] = std::max(ranges[c], static_cast<float>(needs[c] / mean));
  }
  Floats live = ranges;
  const float largest = std::ranges::max(ranges);
  std::erase_if(live, [&](float range) { return range <= largest * 1e-4F; });
  if (live.empty()) return Floats(ranges.size(), 1);
  std::ranges::sort(live);
  for (float& range : ranges)
    range = std::max(range, live[live.size() / 2] * kLeastRange) / largest;
  return ranges;
}

}  // namespace

bool Coding::has_gains() const {
  return std::ranges::any_of(gains, [](float gain) { return gain != 1; });
}

bool Coding::has_shifts() const {
  return std::ranges::any_of(shifts, [](float shift) { return shift != 0; });
}

std::vector<Coding> ChooseCodings(const formats::Program& program,
                                  std::span<const ObservedSite> stream) {
  std::vector<Subject> subjects;
  subjects.reserve(stream.size());
  for (const ObservedSite& observed : stream) subjects.emplace_back(program, observed);
  const Floats ranges = RangesOf(subjects);
  Floats best;
  double least = 0;
  for (const float balance : kBalances) {
    Floats gains = ranges;
    for (float& gain : gains) gain = std::pow(gain, balance);
    double noise = 0;
    for (const Subject& subject : subjects) noise += subject.Noise(gains, stream.size());
    if (balance != 0 && !(noise < least)) continue;
    least = balance == 0 ? noise / kWorthwhile : noise;
    best = std::move(gains);
  }
  std::vector<Coding> codings;
  codings.reserve(subjects.size());
  for (const Subject& subject : subjects) codings.push_back(subject.CodingWith(best));
  return codings;
}

}  // namespace skiff::quantize
