#include "import/ops/image.h"

#include <algorithm>
#include <utility>

#include "import/ops/wide_filters.h"

namespace skiff::import {
namespace {

// Tells whether a pool's window can lie wholly outside some input.
bool CanMissTheImage(const Op& op, const PaddedWindow& window) {
  if (op.String("padding_algorithm") == "SAME") return false;
  for (size_t i = 0; i < window.size.size(); ++i) {
    const Dim overhang = window.pad_after[i] + (op.Flag("ceil_mode") ? window.stride[i] - 1 : 0);
    if (!(window.Span(i) - 1 - ir::Max(window.pad_before[i], overhang)).IsNonNegative())
      return true;
  }
  return false;
}

// Paddle divides the sum of such a window, 0, by the product of end - start along each axis. That
// gives NaN if the window just touches the edge, and 0 if it lies farther out.
Expr WithEmptyWindows(const Expr& means, const Expr& x, const PaddedWindow& window,
                      bool is_exclusive) {
  Expr is_empty = means.Like(0).Cast(DType::kBool);
  Expr divisor = means.Like(1);
  for (int i = 0; i < std::ssize(window.size); ++i) {
    const Dim& extent = x.extent(i + 1);
    const Expr start = means.Positions(i + 1) * Dim(window.stride[i]) - window.pad_before[i];
    const Expr end = Min(start + window.Span(i), extent + window.pad_before[i]);
    const Expr inside = Min(end, extent) - Max(start, 0);
    is_empty = is_empty | (inside <= 0);
    divisor = divisor * (is_exclusive ? inside : end - start).Cast(means.dtype());
  }
  return Select(is_empty, 0 / divisor, means);
}

}  // namespace

Expr ImageInput(const Op& op, Op::Name name) {
  const Expr x = op.Input(name);
  Check(x.rank() >= 3, "the input has only {} axes", x.rank());
  return op.ChannelsLast() ? x : x.MoveAxis(1, -1);
}

Expr ImageResult(const Op& op, const Expr& y) { return op.ChannelsLast() ? y : y.MoveAxis(-1, 1); }

int ChannelAxis(const Op& op, const Expr& x) {
  return x.Axis(op.ChannelsLast() || x.rank() < 2 ? -1 : 1);
}

Expr PerChannel(const Op& op, const Expr& x, const Expr& values) {
  return values.Flat().AlignedAt(ChannelAxis(op, x), x.rank());
}

Ints PerAxis(const Op& op, Op::Name name, size_t count) {
  constexpr int64_t kLargest = 1 << 20;
  Ints values = op.IntList(name, {1});
  if (values.size() == 1) values.assign(count, int64_t{values[0]});
  if (values.size() != count ||
      std::ranges::any_of(values, [](int64_t v) { return v <= 0 || v > kLargest; }))
    Fail("{} is {}, but must be {} numbers from 1 to {}", name, ToString(values), count, kLargest);
  return values;
}

PaddedWindow ReadWindow(const Op& op, const Shape& input, Ints size) {
  const size_t count = input.size();
  Check(size.size() == count, "the window has {} axes and the image has {}", size.size(), count);
  PaddedWindow window{
      {std::move(size), PerAxis(op, "strides", count), PerAxis(op, "dilations", count)}};
  enum { kExplicit, kValid, kSame };
  const int algorithm = op.Choice("padding_algorithm", {"EXPLICIT", "VALID", "SAME", ""}) % 3;
  const Ints paddings = op.IntList("paddings", Ints(count));
  Check(paddings.size() == count || paddings.size() == 2 * count,
        "{} paddings do not fit {} spatial axes", paddings.size(), count);
  for (size_t i = 0; i < count; ++i) {
    Dim before = 0;
    Dim after = 0;
    if (algorithm == kExplicit) {
      before = paddings[paddings.size() == count ? i : 2 * i];
      after = paddings[paddings.size() == count ? i : 2 * i + 1];
    } else if (algorithm == kSame) {
      const int64_t stride = window.stride[i];
      Dim total = (ir::CeilDiv(input[i], stride) - 1) * stride + window.size[i] - input[i];
      if (window.size[i] < stride) total = ir::Max(total, 0);
      before = ir::FloorDiv(total, 2);
      after = total - before;
      window.dilation[i] = 1;
    }
    window.pad_before.push_back(before);
    window.pad_after.push_back(after);
  }
  return window;
}

ir::Window Slide(PaddedWindow window, const Shape& input) {
  for (size_t i = 0; i < input.size(); ++i) {
    const Dim room = input[i] + window.pad_before[i] + window.pad_after[i] - window.Span(i);
    window.output.push_back(ir::FloorDiv(room, window.stride[i]) + 1);
  }
  return window;
}

PaddedWindow PoolWindow(const Op& op, const Shape& input) {
  PaddedWindow window = ReadWindow(op, input, PerAxis(op, "ksize|kernel_size", input.size()));
  const bool rounds_up = op.Flag("ceil_mode");
  for (size_t i = 0; i < input.size(); ++i) {
    const int64_t stride = window.stride[i];
    const Dim room = input[i] + window.pad_before[i] + window.pad_after[i] - window.Span(i) +
                     (rounds_up ? stride - 1 : 0);
    // Paddle divides towards zero, so an input a little smaller than the window still gives one
    // cell. The simpler floor division is used where it agrees for every input that is not empty.
    const bool may_be_negative = stride > 1 && !(room - input[i] + 1).IsNonNegative() &&
                                 op.String("padding_algorithm") != "SAME";
    window.output.push_back(
        (may_be_negative ? ir::TruncDiv(room, stride) : ir::FloorDiv(room, stride)) + 1);
  }
  return window;
}

Expr Pool(const Op& op, const Expr& x, bool max) {
  const bool is_adaptive = op.Flag("adaptive");
  if (op.Flag("global_pooling") ||
      (is_adaptive && op.Dims("ksize|kernel_size") == Shape(x.rank() - 2, 1))) {
    const Axes axes = x.AllAxes();
    return x.Reduce(max ? Reduction::kMax : Reduction::kMean, {axes.begin() + 1, axes.end() - 1});
  }
  if (is_adaptive) return x.Apply(ir::AdaptivePool{max, op.Dims("ksize|kernel_size")});
  using enum ir::Pool::Kind;
  const PaddedWindow window = PoolWindow(op, SpatialExtents(x));
  if (max) return SlidePool(x, {kMax, window});
  const bool is_exclusive = op.Flag("exclusive", true);
  const Expr means = SlidePool(x, {is_exclusive ? kAverage : kAverageWithPadding, window});
  return CanMissTheImage(op, window) ? WithEmptyWindows(means, x, window, is_exclusive) : means;
}

}  // namespace skiff::import
