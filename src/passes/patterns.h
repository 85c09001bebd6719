// The patterns that several passes look for in a graph, and the layers that they build.
#pragma once

#include <functional>
#include <optional>

#include "ir/builder.h"
#include "ir/graph.h"

namespace skiff::passes {

using ir::Builder;
using ir::Fn;
using ir::Node;
using ir::Value;

// Returns the function that produces x if that is `fn` on float32, and null otherwise.
const ir::Function* FromFunction(const Value* x, Fn fn);

struct WithConstant {
  Value* x;
  Value* constant;
};
// Matches y as fn(x, constant). Add and Mul may have their operands in either order.
std::optional<WithConstant> FromConstantOperand(const Value* y, Fn fn);

// Returns the number in x, if that is a float32 constant of one element.
std::optional<float> ScalarOf(const Value* x);

// Whether the predicate holds for each element of a constant of float32.
bool AllElements(const Value* constant, const std::function<bool(float)>& predicate);
// Tells whether `operand` is the same for all rows of x: a scalar, or one number for each channel.
bool IsPerChannel(const Value* operand, const Value* x);

// Whether any node is a kQuantize. The passes for int8 leave other graphs alone.
bool HasQuantization(const ir::Graph& graph);

// A layer is a float32 Conv or MatMul with constant weights, and the constant bias that may follow
// it.
struct Layer {
  const Node* node;
  Value* bias;  // It is per channel, or null if there is none.

  Value* input() const { return node->inputs[0]; }
  Value* weights() const { return node->inputs[1]; }
  const ir::Conv* conv() const { return node->As<ir::Conv>(); }
};
// Matches y as a layer. With `private_to_y`, nothing else may use the result before the bias.
std::optional<Layer> FromLayer(const Value* y, bool private_to_y = true);
// Adds the bias if there is one.
Value* AddBias(Builder& b, Value* x, Value* bias);

// Builds the pointwise (1 x 1) convolution of x with `weights`.
Value* PointwiseConv(Builder& b, Value* x, Value* weights);

}  // namespace skiff::passes
