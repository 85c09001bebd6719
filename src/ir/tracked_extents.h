// Keeping arithmetic on shapes symbolic. Programs compute shapes with ordinary operators: shape,
// slice, multiply, concat, reshape. Tracking the elements of small integer tensors as Dims folds
// such chains away at load.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace skiff::ir {

inline constexpr int64_t kMaxTrackedExtents = 32;

// The elements of x, if they are known without running the graph.
std::optional<std::vector<Dim>> TrackedExtents(const Value* x);

// The primitive's result as Extents, if all its operands are tracked.
std::optional<Extents> FoldExtents(const Op& op, std::span<Value* const> inputs,
                                   std::span<const Type> results);

}  // namespace skiff::ir
