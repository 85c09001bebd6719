// The box geometry that the detection operators share. Boxes are x1, y1, x2, y2 along the last
// axis. Paddle's older convention counts both edges as pixels, which makes a box `extra` = 1 wider
// and higher.
#pragma once

#include "import/op.h"

namespace skiff::import {

// These return the corners and the size as (x, y) pairs.
inline Expr LowCorner(const Expr& boxes) { return boxes.Slice(-1, 0, 2); }
inline Expr HighCorner(const Expr& boxes) { return boxes.Slice(-1, 2, 2); }
inline Expr BoxSize(const Expr& boxes, double extra) {
  return Affine(HighCorner(boxes) - LowCorner(boxes), 1, extra);
}
inline Expr AreaOf(const Expr& size) { return size.At(-1, 0) * size.At(-1, 1); }

// Moves and scales `priors` by `deltas`. `max_log_growth` limits the last two deltas.
Expr DecodeBoxes(const Expr& priors, const Expr& deltas, double extra,
                 double max_log_growth = kInfinity);

// Clips the boxes to lie between (0, 0) and the (x, y) pairs of `limit`.
inline Expr ClipBoxes(const Expr& boxes, const Expr& limit) {
  return Max(Min(boxes, Concat({limit, limit}, -1)), 0);
}

// Returns the row at which each image's boxes start. That follows from the operand `counts` if it
// is present, and otherwise from the LoD of `boxes`. With neither, there is one image.
Expr ImageOffsets(const Op& op, Op::Name boxes, Op::Name counts);

}  // namespace skiff::import
