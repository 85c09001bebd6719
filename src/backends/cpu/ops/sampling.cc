// Runs pools, resizes and padding, which are all separable. For each row of the result, it first
// blends the input rows that it reads into one row, and then blends cells along that row. A tap is
// an input index with its weight.
#include "reference/sampling.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "backends/cpu/host.h"
#include "backends/cpu/ops/image.h"
#include "backends/cpu/ops/operations.h"

namespace skiff::cpu {
namespace {

using reference::AxisTaps;
using reference::Blending;
using reference::Tap;

// Turns the taps of an average into those of a sum, and returns what each cell is to be divided by.
std::vector<float> TakeDivisors(AxisTaps& axis) {
  std::vector<float> divisors;
  for (size_t cell = 0; cell + 1 < axis.starts.size(); ++cell)
    divisors.push_back(axis[cell].empty() ? 1 : std::round(1 / axis[cell][0].weight));
  for (Tap& tap : axis.taps) tap.weight = 1;
  return divisors;
}

bool HasExactWeights(const AxisTaps& axis) {
  return std::ranges::all_of(axis.taps, [](const Tap& tap) {
    int exponent = 0;
    return std::frexp(tap.weight, &exponent) == 0.5F;
  });
}

// The task's cost is estimated as one cycle for each tap and vector of channels.
class SamplingTask final : public ImageTask {
 public:
  template <typename Op>
  SamplingTask(const Op& op, const Call& call)
      : in_(call.inputs[0]),
        out_(call.outputs[0]),
        is_max_(reference::BlendingOf(op) == Blending::kMaximum),
        down_(reference::TapsOf(op, 0, in_.height, out_.height, call.bind)),
        across_(reference::TapsOf(op, 1, in_.width, out_.width, call.bind)) {
    // Weights that are powers of two do not round, and save a pass over the result.
    if (reference::BlendingOf(op) == Blending::kAverage &&
        !(HasExactWeights(down_) && HasExactWeights(across_))) {
      divisors_down_ = TakeDivisors(down_);
      divisors_across_ = TakeDivisors(across_);
      divisors_at_ = AddScratch(out_.width);
    }
    FindSweeps();
    FindReach();
    // A call for each short sweep would cost more than its cells.
    if (!is_max_ && std::ssize(sweeps_) * 4 > out_.width) {
      for (const Tap& tap : across_.taps) irregular_.push_back({tap.index, tap.weight});
    }
    int64_t most_taps = 1;
    for (const AxisTaps* axis : {&down_, &across_}) {
      for (size_t cell = 0; cell + 1 < axis->starts.size(); ++cell)
        most_taps = std::max(most_taps, std::ssize((*axis)[cell]));
    }
    sources_at_ = AddScratch(most_taps * sizeof(float*) / sizeof(float));
    weights_at_ = AddScratch(most_taps);
    row_at_ = AddScratch(in_.width * in_.channels);
    const double taps = static_cast<double>(down_.taps.size()) * in_.width +
                        static_cast<double>(across_.taps.size()) * out_.height;
    DivideRows(taps * out_.batch * CeilDiv(in_.channels, Kernels().lanes), call.threads,
               out_.rows());
    banding = Banding{.cells = 1, .cache_bytes = scratch_bytes, .has_window = true};
  }

  Range InputRows(Range rows) const override {
    return {reach_[rows.begin].begin, std::max(reach_[rows.begin].begin, reach_[rows.end - 1].end)};
  }

 private:
  // A sweep is `count` output cells, `period_` apart, that one call can blend: each has the taps of
  // the one before, moved on by `shift` input cells.
  struct Sweep {
    int64_t first;
    int64_t count = 1;
    int64_t shift = 0;
  };

  void FindSweeps() {
    period_ = in_.width > 0 && out_.width % in_.width == 0 ? out_.width / in_.width : 1;
    for (int64_t phase = 0; phase < period_; ++phase) {
      sweeps_.push_back({phase});
      for (int64_t cell = phase + period_; cell < out_.width; cell += period_) {
        Sweep& sweep = sweeps_.back();
        const auto first = across_[sweep.first];
        const auto taps = across_[cell];
        const int64_t shift = sweep.count > 1 || taps.empty() || first.empty()
                                  ? sweep.shift
                                  : taps[0].index - first[0].index;
        const bool continues = std::ranges::equal(first, taps, [&](const Tap& a, const Tap& b) {
          return a.weight == b.weight && a.index + shift * sweep.count == b.index;
        });
        if (continues)
          sweep = {sweep.first, sweep.count + 1, shift};
        else
          sweeps_.push_back({cell});
      }
    }
  }

  // Finds the input rows that each row of the result needs. The ranges are widened so that their
  // ends never fall, which Task::InputRows requires and reflected padding would break.
  void FindReach() {
    reach_.resize(out_.height);
    for (int64_t y = 0, end = 0; y < out_.height; ++y) {
      for (const Tap& tap : down_[y]) end = std::max<int64_t>(end, tap.index + 1);
      reach_[y].end = end;
    }
    for (int64_t y = out_.height - 1, begin = in_.height; y >= 0; --y) {
      for (const Tap& tap : down_[y]) begin = std::min<int64_t>(begin, tap.index);
      reach_[y].begin = begin;
    }
  }

  static bool IsCopy(std::span<const Tap> taps) { return taps.size() == 1 && taps[0].weight == 1; }

  // Blends the taps as `move` says, except that a tap's input is source_of(its index).
  template <typename SourceOf>
  void Blend(std::span<const Tap> taps, SourceOf source_of, kernels::MoveArgs move,
             const ThreadContext& context) const {
    if (IsCopy(taps)) {
      move.in = source_of(taps[0].index);
      return Kernels().copy(move);
    }
    const auto** sources = reinterpret_cast<const float**>(context.scratch + sources_at_);
    float* weights = context.ScratchAt(weights_at_);
    for (size_t i = 0; i < taps.size(); ++i) {
      sources[i] = source_of(taps[i].index);
      weights[i] = taps[i].weight;
    }
    Kernels().blend({sources, is_max_ ? nullptr : weights, std::ssize(taps), move.in_pitch,
                     move.out, move.out_pitch, move.rows, move.columns});
  }

  void RunRow(int64_t row, const ThreadContext& context) const override {
    BlendRow(row, context);
    if (divisors_across_.empty()) return;
    float* divisors = context.ScratchAt(divisors_at_);
    for (int64_t x = 0; x < out_.width; ++x)
      divisors[x] = divisors_down_[row % out_.height] * divisors_across_[x];
    constexpr ir::Function kDiv{ir::Fn::kDiv};
    float* out = out_.Row(context, row);
    Kernels().apply({&kDiv,
                     {out, out_.pitch()},
                     {divisors, 1, true},
                     out,
                     out_.pitch(),
                     out_.width,
                     in_.channels});
  }

  void BlendRow(int64_t row, const ThreadContext& context) const {
    const int64_t channels = in_.channels;
    const auto taps = down_[row % out_.height];
    const auto input_row = [&](int64_t y) {
      return in_.Row(context, row / out_.height * in_.height + y);
    };
    float* blended = IsCopy(taps) ? input_row(taps[0].index) : context.ScratchAt(row_at_);
    const int64_t pitch = IsCopy(taps) ? in_.pitch() : channels;
    if (!IsCopy(taps)) {
      const int64_t pieces = in_.pitch() == channels ? 1 : in_.width;
      Blend(taps, input_row,
            {nullptr, in_.pitch(), blended, channels, pieces, in_.width * channels / pieces},
            context);
    }
    float* out = out_.Row(context, row);
    if (!irregular_.empty())
      return Kernels().resample({blended, pitch, out, out_.pitch(), out_.width, channels},
                                across_.starts.data(), irregular_.data());
    for (const Sweep& sweep : sweeps_) {
      Blend(
          across_[sweep.first], [&](int64_t x) { return blended + x * pitch; },
          {nullptr, sweep.shift * pitch, out + sweep.first * out_.pitch(), period_ * out_.pitch(),
           sweep.count, channels},
          context);
    }
  }

  Image in_;
  Image out_;
  bool is_max_;
  AxisTaps down_;
  AxisTaps across_;
  int64_t period_ = 1;
  std::vector<Sweep> sweeps_;
  std::vector<kernels::Tap> irregular_;  // The taps across, if sweeps are not used.
  std::vector<Range> reach_;
  // These are empty unless the taps give sums that remain to be divided.
  std::vector<float> divisors_down_;
  std::vector<float> divisors_across_;
  int64_t divisors_at_ = 0;
  int64_t sources_at_ = 0;
  int64_t weights_at_ = 0;
  int64_t row_at_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> MakeSampling(const Source& source) {
  const ir::Node& node = source.node;
  if (const auto* pool = node.As<ir::Pool>())
    return MakeKernel<SamplingTask>(*pool, "pool " + WindowName(pool->window));
  if (const auto* adaptive = node.As<ir::AdaptivePool>())
    return MakeKernel<SamplingTask>(*adaptive);
  if (const auto* pad = node.As<ir::Pad>()) return MakeKernel<SamplingTask>(*pad);
  return MakeKernel<SamplingTask>(*node.As<ir::Resize>());
}

}  // namespace skiff::cpu
