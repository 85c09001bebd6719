// The arithmetic that other families of operators share.
#pragma once

#include "import/expr.h"

namespace skiff::import {

// Returns the angle of the point (x, y), from -pi to pi. The operands are floats of one type.
Expr Atan2(const Expr& y, const Expr& x);

}  // namespace skiff::import
