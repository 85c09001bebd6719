// Finds the gate of a squeeze-excite block: each image's mean, and two small layers on it. As three
// or four launches it is all latency, and it fits in one.
#pragma once

#include "backends/gpu/epilogue.h"
#include "runtime/layout.h"

namespace skiff::gpu {

// out = epilogue(activation(mean * squeeze + bias) * excite)
struct ExciteOp {
  // These are [inputs, outputs], with the rows padded to whole quads. The last row of `squeeze` is
  // the bias.
  Tensor squeeze;
  Tensor excite;
  int64_t outputs = 0;
  ir::Function activation;  // It is a clamp, a swish or a hard swish.
  Epilogue epilogue;        // Its operands are constants.
};

// If the operation is the second layer of such a gate, returns the mean's node.
const ir::Node* MeanOfGate(const runtime::Operation& operation);
ExciteOp DescribeGate(const ir::Node& second_layer);

}  // namespace skiff::gpu
