// A transposed convolution as plain ones. With stride s, the output cells of each phase (their
// index modulo s) see only some of the taps. Convolutions of stride 1 compute the phases as
// channels, and DepthToSpace interleaves them. Phases share a convolution only if their windows are
// the same, since a window that was filled up with zeros would let NaN through to cells that it
// cannot reach.
#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "base/check.h"
#include "base/limits.h"
#include "ir/builder.h"

namespace skiff::ir {
namespace {

// Neighbouring phases of one axis that have the same window. The j-th of them has the taps
// first_tap + j + i * tap_step, for i below `taps`.
struct PhaseRun {
  int64_t phases = 0;
  int64_t taps = 0;
  int64_t first_tap = 0;
  int64_t tap_step = 1;
  int64_t dilation = 1;  // This and the padding are those of the plain convolution.
  int64_t pad_before = 0;
};

// Tap t of input cell i adds to phase (t * dilation) % stride of cell i + (t * dilation) / stride.
std::vector<PhaseRun> PhaseRunsOf(int64_t size, int64_t stride, int64_t dilation) {
  const int64_t common = std::gcd(stride, dilation);
  const int64_t tap_step = stride / common;
  std::map<int64_t, int64_t> first_taps;
  for (int64_t tap = 0; tap < std::min(size, tap_step); ++tap) {
    CheckDeadline();
    first_taps[CheckedMultiply(tap, dilation) % stride] = tap;
  }
  std::vector<PhaseRun> runs;
  int64_t next_phase = 0;
  for (const auto& [phase, tap] : first_taps) {
    if (phase > next_phase) runs.push_back({.phases = phase - next_phase});
    next_phase = phase + 1;
    const int64_t taps = CeilDiv(size - tap, tap_step);
    const int64_t pad_before = CheckedMultiply(tap + (taps - 1) * tap_step, dilation) / stride;
    if (dilation == 1 && !runs.empty() && runs.back().taps == taps)
      ++runs.back().phases;
    else
      runs.push_back({1, taps, tap, tap_step, taps > 1 ? dilation / common : 1, pad_before});
  }
  if (stride > next_phase) runs.push_back({.phases = stride - next_phase});
  return runs;
}

class PhaseBuilder {
 public:
  // The weights are [group, input, output, taps...], and `cells` is the size of each phase.
  PhaseBuilder(Builder& b, Value* x, Value* weights, const Window& window, Shape cells)
      : b_(b), x_(x), weights_(weights), window_(window), cells_(std::move(cells)) {}

  // Returns [batch, cells..., phases..., channel] for one run of each of the first axes, and all
  // the phases of the others.
  Value* Build(std::vector<PhaseRun> chosen = {}) {
    const size_t axis = chosen.size();
    if (axis == cells_.size()) return Convolve(chosen);
    std::vector<Value*> parts;
    chosen.emplace_back();
    for (const PhaseRun& run : PhaseRunsOf(weights_->shape[3 + axis].value(), window_.stride[axis],
                                           window_.dilation[axis])) {
      CheckDeadline();
      chosen.back() = run;
      parts.push_back(Build(chosen));
    }
    return b_.Concat(parts, static_cast<int>(1 + cells_.size() + axis));
  }

 private:
  // Replaces the axis of taps by two: the run's taps in reverse, and its phases.
  Value* TapsOf(Value* weights, int axis, const PhaseRun& run) {
    const int64_t length = run.first_tap + run.taps * run.tap_step;
    weights =
        b_.PadAxis(weights, axis, 0, std::max<int64_t>(0, length - weights->shape[axis].value()));
    weights = b_.Slice(weights, axis, run.first_tap, run.taps * run.tap_step);
    Shape shape = weights->shape;
    shape[axis] = run.tap_step;
    shape.insert(shape.begin() + axis, run.taps);
    weights = b_.Slice(b_.Reshape(weights, shape), axis + 1, 0, run.phases);
    return run.taps > 1 ? b_.Slice(weights, axis, run.taps - 1, run.taps, -1) : weights;
  }

  Value* Convolve(const std::vector<PhaseRun>& runs) {
    const int spatial = static_cast<int>(runs.size());
    const Dim groups = weights_->shape[0];
    const Dim outputs = weights_->shape[2];
    Shape shape = {x_->shape[0]};
    shape.insert(shape.end(), cells_.begin(), cells_.end());
    const Dim cells = Volume(shape);
    Dim phases = 1;
    for (const PhaseRun& run : runs) {
      shape.emplace_back(run.phases);
      phases = phases * run.phases;
    }
    shape.push_back(groups * outputs);
    if (std::ranges::count(runs, 0, &PhaseRun::taps) > 0) return b_.Fill(shape, 0, x_->dtype);

    // [group, input, output, tap, phase, ...] -> [group, phases..., output, input, taps...]
    Value* weights = weights_;
    Window window{.stride = Ints(spatial, 1), .output = cells_};
    Axes order = {0};
    for (int i = 0; i < spatial; ++i) order.push_back(4 + 2 * i);
    order.insert(order.end(), {2, 1});
    Shape merged = {groups * phases * outputs, weights_->shape[1]};
    for (int i = 0; i < spatial; ++i) {
      weights = TapsOf(weights, 3 + 2 * i, runs[i]);
      window.size.push_back(runs[i].taps);
      window.dilation.push_back(runs[i].dilation);
      window.pad_before.emplace_back(runs[i].pad_before);
      order.push_back(3 + 2 * i);
      merged.emplace_back(runs[i].taps);
    }
    Value* y = b_.Add(Conv{window, groups.value()},
                      {x_, b_.Reshape(b_.Transpose(weights, order), merged)});
    if (groups != 1 && phases != 1)
      y = b_.MoveAxis(b_.Reshape(y, {cells, groups, phases, outputs}), 1, 2);
    return b_.Reshape(y, shape);
  }

  Builder& b_;
  Value* x_;
  Value* weights_;
  const Window& window_;
  Shape cells_;
};

}  // namespace

Value* Builder::ConvTranspose(Value* x, Value* weights, const Window& window, int64_t groups) {
  const int spatial = x->rank() - 2;
  Check(spatial >= 1 && weights->rank() == x->rank() && std::ssize(window.stride) == spatial,
        "the input has {} axes and the weights have {}", x->rank(), weights->rank());
  const int64_t inputs = weights->shape[0].value();
  Check(groups > 0 && inputs % groups == 0, "{} channels do not split into {} groups", inputs,
        groups);
  Shape cells;
  for (int i = 0; i < spatial; ++i) {
    Check(window.stride[i] > 0 && window.dilation[i] > 0, "strides and dilations must be positive");
    RequireAtLeast(window.pad_before[i], 0, "the padding");
    cells.push_back(CeilDiv(window.output[i] + window.pad_before[i], window.stride[i]));
  }
  Shape split = weights->shape;
  split[0] = inputs / groups;
  split.insert(split.begin(), groups);
  Value* y = PhaseBuilder(*this, x, Reshape(weights, split), window, cells).Build();

  Shape shape(y->shape.begin(), y->shape.begin() + 1 + spatial);
  shape.push_back(y->shape.back() * Volume(window.stride));
  y = Reshape(y, shape);
  if (Volume(window.stride) > 1) y = Add(DepthToSpace{window.stride}, {y});
  for (int i = 0; i < spatial; ++i) y = Slice(y, 1 + i, window.pad_before[i], window.output[i]);
  return y;
}

}  // namespace skiff::ir
