// What the operators on images share: the layout, and how a window slides.
#pragma once

#include "import/op.h"

namespace skiff::import {

// An operand as [N, spatial axes..., C], and such a result back in the operator's layout.
Expr ImageInput(const Op& op, Op::Name name);
Expr ImageResult(const Op& op, const Expr& y);

int ChannelAxis(const Op& op, const Expr& x);
// A value for each channel, in a shape that broadcasts to x.
Expr PerChannel(const Op& op, const Expr& x, const Expr& values);

inline Shape SpatialExtents(const Expr& image) { return image.Extents(1, image.rank() - 1); }

// An attribute with a positive value for each of `count` axes, or one for all of them.
Ints PerAxis(const Op& op, Op::Name name, size_t count);

// A window of `size` with the operator's strides, dilations and padding. `output` is not set.
struct PaddedWindow : ir::Window {
  Shape pad_after;

  Dim Span(size_t axis) const { return (Dim(size[axis]) - 1) * dilation[axis] + 1; }
};
PaddedWindow ReadWindow(const Op& op, const Shape& input, Ints size);

// Sets `output` as a convolution does.
ir::Window Slide(PaddedWindow window, const Shape& input);

ir::Window PoolWindow(const Op& op, const Shape& input);
// Global, adaptive or sliding, as the attributes say.
Expr Pool(const Op& op, const Expr& x, bool max);

}  // namespace skiff::import
