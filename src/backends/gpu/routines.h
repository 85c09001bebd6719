// Translates elementwise operations into the routines of fusion.h.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backends/gpu/fusion.h"

namespace skiff::gpu {

// If a routine can compute the operation, returns its inputs as seen from its result: element i of
// the result comes from element i of each view. A gather's first view leads to index 0 of its axis.
std::optional<std::vector<runtime::View>> ElementwiseInputs(const runtime::Operation& operation);

// Whether element i of one view is element i of the other, for every i.
bool HaveSameElements(const runtime::View& a, const runtime::View& b);

// Whether the operation's input may come from a register, and not from memory.
bool CanForwardTo(const runtime::Operation& operation, size_t input);

// Translates operations, given by their indices in the layout, and adds the operands that they need
// to `merged`. A result goes to memory only if `is_stored` is set for its operation.
Routine Translate(const runtime::Layout& layout, std::span<const int> members,
                  const std::vector<bool>& is_stored, runtime::Operation& merged);

}  // namespace skiff::gpu
