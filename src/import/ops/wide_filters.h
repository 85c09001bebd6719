// Filters on images whose windows are too wide for the kernels of pools and resizes. The images are
// channels-last.
#pragma once

#include "import/expr.h"

namespace skiff::import {

// Applies the pool, in time that grows only with the logarithm of its window.
Expr SlidePool(Expr x, ir::Pool pool);

// Applies a linear or cubic resize whose filter widens as the image shrinks, as Pillow's does.
Expr ResizeWithAntialiasing(Expr x, const ir::Resize& resize);

}  // namespace skiff::import
