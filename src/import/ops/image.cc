#include "import/ops/image.h"

#include <algorithm>
#include <utility>

#include "import/ops/wide_filters.h"

namespace skiff::import {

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

ir::Window PoolWindow(const Op& op, const Shape& input) {
  PaddedWindow window = ReadWindow(op, input, PerAxis(op, "ksize|kernel_size", input.size()));
  const bool rounds_up = op.Flag("ceil_mode");
  for (size_t i = 0; i < input.size(); ++i) {
    const int64_t stride = window.stride[i];
    const Dim room = input[i] + window.pad_before[i] + window.pad_after[i] - window.size[i] +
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
  const ir::Pool::Kind kind = max                          ? kMax
                              : op.Flag("exclusive", true) ? kAverage
                                                           : kAverageWithPadding;
  return SlidePool(x, {kind, PoolWindow(op, SpatialExtents(x))});
}

}  // namespace skiff::import
