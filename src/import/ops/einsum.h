#pragma once

#include "import/op.h"

namespace skiff::import {

Expr Einsum(Op& op);

}  // namespace skiff::import
