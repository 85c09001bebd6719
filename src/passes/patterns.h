// The questions that several passes ask about a value.
#pragma once

#include <optional>

#include "ir/builder.h"
#include "ir/graph.h"

namespace skiff::passes {

using ir::Builder;
using ir::Fn;
using ir::Node;
using ir::Value;

// The function that gives x, if it is `fn` on float32.
const ir::Function* FromFunction(const Value* x, Fn fn);

struct WithConstant {
  Value* x;
  Value* constant;
};
// y as fn(x, constant). Sums and products may have their operands either way round.
std::optional<WithConstant> FromConstantOperand(const Value* y, Fn fn);

// The number in a float32 constant of one element.
std::optional<float> ScalarOf(const Value* x);
// Whether `operand` is the same for all rows of x: a scalar, or one number for each channel.
bool IsPerChannel(const Value* operand, const Value* x);

// A float32 Conv or MatMul with constant weights, and the constant bias that may follow it.
struct Layer {
  const Node* node;
  Value* bias;  // Per channel, or null.

  Value* input() const { return node->inputs[0]; }
  Value* weights() const { return node->inputs[1]; }
  const ir::Conv* conv() const { return node->As<ir::Conv>(); }
};
// y as a layer. With `private_to_y`, only if nothing else uses the product.
std::optional<Layer> FromLayer(const Value* y, bool private_to_y = true);
// Adds the bias if there is one.
Value* AddBias(Builder& b, Value* x, Value* bias);

// The pointwise convolution of x with `weights`.
Value* PointwiseConv(Builder& b, Value* x, Value* weights);

}  // namespace skiff::passes
