// Shape and type inference for the primitives.
#pragma once

#include <span>
#include <vector>

#include "ir/builder.h"

namespace skiff::ir {

// The types of a primitive's results. Whatever a kernel relies on is checked here, or, where it
// depends on symbols, required through `builder`.
std::vector<Type> InferTypes(const Op& op, std::span<Value* const> inputs, Builder& builder);

}  // namespace skiff::ir
