// A transposed convolution as a plain one. With stride s, the output cells of each phase (their
// index modulo s) see only every s-th tap, so one convolution of stride 1 computes all the phases
// as channels, with no multiplication by an inserted zero, and DepthToSpace interleaves them.
#include <utility>

#include "base/check.h"
#include "ir/builder.h"

namespace skiff::ir {
namespace {

// Puts dilation - 1 zeros after each tap along `axis`.
Value* Dilate(Builder& b, Value* weights, int axis, int64_t dilation) {
  if (dilation == 1) return weights;
  Shape shape = weights->shape;
  shape[axis] = shape[axis] * dilation;
  Value* spread =
      b.Reshape(b.PadAxis(b.Unsqueeze(weights, axis + 1), axis + 1, 0, dilation - 1), shape);
  return b.Slice(spread, axis, 0, shape[axis] - (dilation - 1));
}

}  // namespace

Value* Builder::ConvTranspose(Value* x, Value* weights, const Window& window, int64_t groups) {
  const int spatial = x->rank() - 2;
  Check(spatial >= 1 && weights->rank() == x->rank() && std::ssize(window.stride) == spatial,
        "the input has {} axes and the weights have {}", x->rank(), weights->rank());
  const int64_t inputs = weights->shape[0].value();
  Check(groups > 0 && inputs % groups == 0, "{} channels do not split into {} groups", inputs,
        groups);
  const Dim outputs = weights->shape[1];  // Of one group.

  Window phases{{}, Ints(spatial, 1), Ints(spatial, 1)};
  Shape split = {groups, inputs / groups, outputs};
  for (int i = 0; i < spatial; ++i) {
    const int64_t stride = window.stride[i];
    Check(stride > 0 && window.dilation[i] > 0, "strides and dilations must be positive");
    RequireAtLeast(window.pad_before[i], 0, "the padding");
    weights = Dilate(*this, weights, 2 + i, window.dilation[i]);
    const int64_t size = weights->shape[2 + i].value();
    const int64_t taps = CeilDiv(size, stride);
    weights = PadAxis(weights, 2 + i, 0, taps * stride - size);
    split.insert(split.end(), {taps, stride});
    phases.size.push_back(taps);
    phases.pad_before.emplace_back(taps - 1);
    phases.output.push_back(CeilDiv(window.output[i] + window.pad_before[i], stride));
  }

  // [group, input, output, tap, phase, ...] -> [group, phases..., output, input, reversed taps...]
  weights = Reshape(weights, split);
  Axes order = {0};
  for (int i = 0; i < spatial; ++i) order.push_back(4 + 2 * i);
  order.insert(order.end(), {2, 1});
  const int64_t phase_count = Volume(window.stride);
  Shape merged = {outputs * groups * phase_count, inputs / groups};
  for (int i = 0; i < spatial; ++i) {
    const int64_t taps = phases.size[i];
    if (taps > 1) weights = Slice(weights, 3 + 2 * i, taps - 1, taps, -1);
    order.push_back(3 + 2 * i);
    merged.emplace_back(taps);
  }
  Value* y = Add(Conv{phases, groups}, {x, Reshape(Transpose(weights, order), merged)});

  if (phase_count > 1) {
    if (groups > 1) {
      const Shape shape = y->shape;
      const Dim cells = Volume(std::span(shape).first(spatial + 1));
      y = Reshape(MoveAxis(Reshape(y, {cells, groups, phase_count, outputs}), 1, 2), shape);
    }
    y = Add(DepthToSpace{window.stride}, {y});
  }
  for (int i = 0; i < spatial; ++i) y = Slice(y, 1 + i, window.pad_before[i], window.output[i]);
  return y;
}

}  // namespace skiff::ir
