// Recognising the layers of a quantised model. The graph holds only floats, but such a layer's
// input and weights are multiples of a step, and the multiples fit 8 bits.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backends/cpu/kernels/table.h"
#include "ir/graph.h"

namespace skiff::cpu {

// Takes [multiply,] round, clamp [, multiply] off the front of `steps`, if they are there.
std::optional<kernels::Rounding> TakeRounding(const ir::Node& node,
                                              std::span<const ir::Step>& steps);

// The node's epilogue, after the node's own function if it is an Elementwise.
ir::Epilogue AllSteps(const ir::Node& node);

// The step, if every element of x is an int8 multiple of one.
std::optional<float> StepOf(const ir::Value* x);

// The same for `count` weights that are `stride` apart.
std::optional<float> StepOf(const float* weights, int64_t count, int64_t stride);

}  // namespace skiff::cpu
