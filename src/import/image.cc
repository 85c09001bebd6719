#include "import/image.h"

#include <algorithm>
#include <utility>

namespace skiff::import {

Expr ImageInput(const Op& op, Op::Name name) {
  const Expr x = op.Input(name);
  Check(x.rank() >= 3, "the input has only {} axes", x.rank());
  return op.ChannelsLast() ? x : x.MoveAxis(1, -1);
}

Expr ImageResult(const Op& op, const Expr& y) { return op.ChannelsLast() ? y : y.MoveAxis(-1, 1); }

Ints PerAxis(const Op& op, Op::Name name, size_t count) {
  Ints values = op.IntList(name, {1});
  if (values.size() == 1) values.assign(count, int64_t{values[0]});
  if (values.size() != count || std::ranges::any_of(values, [](int64_t v) { return v <= 0; }))
    Fail("{} is {}, but must be {} positive numbers", name, ToString(values), count);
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

}  // namespace skiff::import
