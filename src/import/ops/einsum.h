// Imports the einsum operator, whose row of the operator table is in matmul.cc.
#pragma once

#include "import/op.h"

namespace skiff::import {

Expr Einsum(Op& op);

}  // namespace skiff::import
