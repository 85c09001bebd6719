// Runs pools, resizes and padding, which are all separable. For each row of the result, it first
// blends the input rows that it reads into one row, and then blends cells along that row. A tap is
// an input index with its weight. A max pool or a nearest resize may also be given int8.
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

// Returns the taps along the axis that is `from_end` spatial axes before the last one. An image
// that lacks the axis is one cell long there.
template <typename Op>
AxisTaps TapsAlong(const Op& op, int from_end, const Call& call) {
  const int axis = static_cast<int>(call.inputs[0].shape.size()) - 3 - from_end;
  if (axis < 0) return {.taps = {{0, 1}}, .starts = {0, 1}, .divisors = {1}};
  return reference::TapsOf(op, axis, call.inputs[0].shape[axis + 1],
                           call.outputs[0].shape[axis + 1], call.bind);
}

bool HasExactWeights(const AxisTaps& axis) {
  return std::ranges::all_of(axis.taps, [](const Tap& tap) {
    int exponent = 0;
    return std::frexp(tap.weight, &exponent) == 0.5F;
  });
}

int64_t MostTaps(const AxisTaps& axis) {
  int64_t most = 1;
  for (size_t cell = 0; cell + 1 < axis.starts.size(); ++cell)
    most = std::max(most, std::ssize(axis[cell]));
  return most;
}

// The task's cost is estimated as one cycle for each tap and vector of channels.
class SamplingTask final : public ImageTask {
 public:
  template <typename Op>
  SamplingTask(const Op& op, const Call& call)
      : in_(call.inputs[0]),
        out_(call.outputs[0]),
        holds_int8_(call.inputs[0].holds_int8()),
        reads_bf16_(call.inputs[0].holds_bf16()),
        writes_bf16_(call.outputs[0].holds_bf16()),
        words_(holds_int8_ ? in_.words : in_.channels),
        is_max_(reference::BlendingOf(op) == Blending::kMaximum),
        deep_(TapsAlong(op, 2, call)),
        down_(TapsAlong(op, 1, call)),
        across_(TapsAlong(op, 0, call)),
        // Weights that are powers of two do not round, and save a pass over the result.
        divides_(reference::BlendingOf(op) == Blending::kAverage &&
                 !(HasExactWeights(deep_) && HasExactWeights(down_) && HasExactWeights(across_))) {
    if (divides_) {
      for (AxisTaps* axis : {&deep_, &down_, &across_}) {
        for (Tap& tap : axis->taps) tap.weight = 1;
      }
      divisors_at_ = AddScratch(out_.width);
    }
    FindSweeps();
    FindReach();
    // A call for each short sweep would cost more than its cells.
    if (!is_max_ && !holds_int8_ && std::ssize(sweeps_) * 4 > out_.width) {
      for (const Tap& tap : across_.taps) irregular_.push_back({tap.index, tap.weight});
    }
    const int64_t most_row_taps = CheckedMultiply(MostTaps(deep_), MostTaps(down_));
    const int64_t most_taps = std::max(most_row_taps, MostTaps(across_));
    row_taps_at_ = AddScratch(most_row_taps * sizeof(Tap) / sizeof(float));
    Check(in_.depth * in_.height <= INT32_MAX, "an image is too large");
    sources_at_ = AddScratch(most_taps * sizeof(float*) / sizeof(float));
    weights_at_ = AddScratch(most_taps);
    row_at_ = AddScratch(in_.width * words_);
    if (writes_bf16_) result_at_ = AddScratch(out_.width * words_);
    if (holds_int8_) AddScratch(kernels::kInt8Overread);
    const double taps = static_cast<double>(down_.taps.size()) * deep_.taps.size() * in_.width +
                        static_cast<double>(across_.taps.size()) * out_.depth * out_.height;
    DivideRows(taps * out_.batch * CeilDiv(words_, Kernels().lanes), call.threads, out_.rows());
    if (call.outputs[0].shape.size() == 4)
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
             const ThreadContext& context, bool from_bf16 = false) const {
    if (IsCopy(taps)) {
      move.in = source_of(taps[0].index);
      return from_bf16 ? Kernels().bf16.widen(move) : Kernels().copy(move);
    }
    const auto** sources = reinterpret_cast<const float**>(context.scratch + sources_at_);
    float* weights = context.ScratchAt(weights_at_);
    for (size_t i = 0; i < taps.size(); ++i) {
      sources[i] = source_of(taps[i].index);
      weights[i] = taps[i].weight;
    }
    if (holds_int8_) {
      return Kernels().int8.maximum(sources, std::ssize(taps), move.in_pitch,
                                    {move.out, move.out_pitch}, move.rows, move.columns);
    }
    (from_bf16 ? Kernels().bf16.blend : Kernels().blend)({sources, is_max_ ? nullptr : weights,
                                                          std::ssize(taps), move.in_pitch, move.out,
                                                          move.out_pitch, move.rows, move.columns});
  }

  void RunRow(int64_t row, const ThreadContext& context) const override {
    float* out = writes_bf16_ ? context.ScratchAt(result_at_) : out_.Row(context, row);
    const int64_t pitch = writes_bf16_ ? words_ : out_.pitch();
    BlendRow(row, out, pitch, context);
    if (divides_) DivideRow(row, out, pitch, context);
    if (writes_bf16_)
      Kernels().bf16.narrow({out, pitch, out_.Row(context, row), out_.pitch(), out_.width, words_});
  }

  void DivideRow(int64_t row, float* out, int64_t pitch, const ThreadContext& context) const {
    float* divisors = context.ScratchAt(divisors_at_);
    const float of_row =
        deep_.divisors[row / out_.height % out_.depth] * down_.divisors[row % out_.height];
    for (int64_t x = 0; x < out_.width; ++x) divisors[x] = of_row * across_.divisors[x];
    constexpr ir::Function kDiv{ir::Fn::kDiv};
    Kernels().apply({&kDiv, {out, pitch}, {divisors, 1, true}, out, pitch, out_.width, words_});
  }

  // Returns the taps of a row of the result, on the rows of all the planes of its image.
  std::span<const Tap> RowTaps(int64_t row, const ThreadContext& context) const {
    auto* taps = reinterpret_cast<Tap*>(context.scratch + row_taps_at_);
    Tap* end = taps;
    for (const Tap& z : deep_[row / out_.height % out_.depth]) {
      for (const Tap& y : down_[row % out_.height])
        *end++ = {static_cast<int32_t>(z.index * in_.height + y.index), z.weight * y.weight};
    }
    return {taps, end};
  }

  void BlendRow(int64_t row, float* out, int64_t out_pitch, const ThreadContext& context) const {
    const int64_t channels = words_;
    const auto taps = RowTaps(row, context);
    const auto input_row = [&](int64_t y) {
      return in_.Row(context, row / (out_.depth * out_.height) * in_.depth * in_.height + y);
    };
    const bool is_in_place = IsCopy(taps) && !reads_bf16_;
    float* blended = is_in_place ? input_row(taps[0].index) : context.ScratchAt(row_at_);
    const int64_t pitch = is_in_place ? in_.pitch() : channels;
    if (!is_in_place) {
      const int64_t pieces = in_.pitch() == in_.words ? 1 : in_.width;
      Blend(taps, input_row,
            {nullptr, in_.pitch(), blended, channels, pieces, in_.width * channels / pieces},
            context, reads_bf16_);
    }
    if (!irregular_.empty())
      return Kernels().resample({blended, pitch, out, out_pitch, out_.width, channels},
                                across_.starts.data(), irregular_.data());
    for (const Sweep& sweep : sweeps_) {
      Blend(
          across_[sweep.first], [&](int64_t x) { return blended + x * pitch; },
          {nullptr, sweep.shift * pitch, out + sweep.first * out_pitch, period_ * out_pitch,
           sweep.count, channels},
          context);
    }
  }

  Image in_;
  Image out_;
  bool holds_int8_;
  bool reads_bf16_;
  bool writes_bf16_;
  int64_t words_;  // The size of a cell as it is blended, which bf16 is in floats.
  bool is_max_;
  AxisTaps deep_;
  AxisTaps down_;
  AxisTaps across_;
  bool divides_;  // Whether the taps give sums that remain to be divided.
  int64_t period_ = 1;
  std::vector<Sweep> sweeps_;
  std::vector<kernels::Tap> irregular_;  // The taps across, if sweeps are not used.
  std::vector<Range> reach_;
  int64_t row_taps_at_ = 0;
  int64_t divisors_at_ = 0;
  int64_t sources_at_ = 0;
  int64_t weights_at_ = 0;
  int64_t row_at_ = 0;
  int64_t result_at_ = 0;  // A row of the result, before it is rounded to bf16.
};

}  // namespace

std::unique_ptr<Kernel> MakeSampling(const Source& source) {
  const ir::Node& node = source.node;
  const Bf16Use bf16{{0}, true};
  if (const auto* pool = node.As<ir::Pool>())
    return MakeKernel<SamplingTask>(*pool, "pool " + WindowName(pool->window), bf16);
  if (const auto* adaptive = node.As<ir::AdaptivePool>())
    return MakeKernel<SamplingTask>(*adaptive, {}, bf16);
  if (const auto* pad = node.As<ir::Pad>()) return MakeKernel<SamplingTask>(*pad, {}, bf16);
  return MakeKernel<SamplingTask>(*node.As<ir::Resize>(), "resize", bf16);
}

}  // namespace skiff::cpu
