// What a graph says about int8. Its values stay float32, so that any kernel gives the right answer.
// A back end that knows which of them are int8 numbers times a scale can store and multiply the
// integers instead.
#pragma once

#include <optional>

#include "ir/builder.h"
#include "ir/graph.h"

namespace skiff::ir {

// Builds clamp(round(x * factor), low, high) * scale, for a range within int8's and a positive
// factor. A range narrower than int8's is a kClamp before the kQuantize.
Value* AddQuantize(Builder& b, Value* x, float factor, float scale, int low = INT8_MIN,
                   int high = INT8_MAX);

// Whether each element of the node's result is zero or a copy of an element of an operand.
bool OnlyMovesElements(const Node& node);

// Returns the scale, if every element of x is NaN or an int8 multiple of it. That holds for the
// result of a kQuantize, and of nodes that only move such elements.
std::optional<float> Int8ScaleOf(const Value* x);

// A Conv or MatMul whose sums are those of int8 products, times input_scale * scales[filter].
struct Int8Layer {
  float input_scale;
  const Value* weights;  // A constant of int8, in the shape of the node's weights.
  const Value* scales;   // A constant of float32 [filters]. They are finite, and of either sign.
};
// Returns nothing unless passes::MarkInt8Layers has marked the node.
std::optional<Int8Layer> Int8LayerOf(const Node& node);

}  // namespace skiff::ir
