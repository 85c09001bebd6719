// Finds the gate of a squeeze-excite block: each image's mean, and two small layers on it. As three
// or four launches it is all latency, and it fits in one.
#pragma once

#include <vector>

#include "backends/gpu/epilogue.h"
#include "runtime/layout.h"

namespace skiff::gpu {

// out = epilogue(activation(of_means(mean) * squeeze + bias) * excite)
struct ExciteOp {
  static constexpr size_t kMostFunctions = 3;
  // These are [inputs, outputs], with the rows padded to whole quads. The last row of `squeeze` is
  // the bias.
  Tensor squeeze;
  Tensor excite;
  int64_t outputs = 0;
  // These are clamps, swishes, hard swishes and quantisations, to be applied in order.
  std::vector<ir::Function> of_means;
  std::vector<ir::Function> activation;
  Epilogue epilogue;  // Its operands are constants.
};

// If the operation is the second layer of such a gate, returns the nodes before it, from the mean
// on. Otherwise the list is empty.
std::vector<const ir::Node*> NodesOfGate(const runtime::Operation& operation);
ExciteOp DescribeGate(const ir::Node& second_layer);

}  // namespace skiff::gpu
