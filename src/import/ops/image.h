// The layout conversions and the window geometry that the operators on images share.
#pragma once

#include "import/op.h"

namespace skiff::import {

// These move an operand to [N, spatial axes..., C], and such a result back to the operator's
// layout.
Expr ImageInput(const Op& op, Op::Name name);
Expr ImageResult(const Op& op, const Expr& y);

int ChannelAxis(const Op& op, const Expr& x);
// Reshapes one value for each channel so that the values broadcast to x.
Expr PerChannel(const Op& op, const Expr& x, const Expr& values);

inline Shape SpatialExtents(const Expr& image) { return image.Extents(1, image.rank() - 1); }

// Reads an attribute that has a positive value for each of `count` axes, or one for all of them.
Ints PerAxis(const Op& op, Op::Name name, size_t count);

struct PaddedWindow : ir::Window {
  Shape pad_after;

  Dim Span(size_t axis) const { return (Dim(size[axis]) - 1) * dilation[axis] + 1; }
};
// Returns a window of `size` with the operator's strides, dilations and padding. `output` is not
// set.
PaddedWindow ReadWindow(const Op& op, const Shape& input, Ints size);

// Returns the window with `output` set to the extents that a convolution gives.
ir::Window Slide(PaddedWindow window, const Shape& input);

PaddedWindow PoolWindow(const Op& op, const Shape& input);
// Pools globally, adaptively or with a sliding window, as the attributes say.
Expr Pool(const Op& op, const Expr& x, bool max);

}  // namespace skiff::import
