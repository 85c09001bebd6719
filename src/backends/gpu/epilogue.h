// Elementwise work on floats as a chain of steps, which GPU kernels apply to their results.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backends/gpu/operand.h"
#include "ir/graph.h"

namespace skiff::gpu {

struct EpilogueOp : ir::EpilogueOp {
  std::optional<float> scalar;  // The operand, if it is one constant.
};
using Epilogue = std::vector<EpilogueOp>;

Epilogue EpilogueOf(const ir::Node& node);
// From the product of queries and keys to the softmax's input.
Epilogue ScoringOf(const ir::Attention& op, const ir::Node& node);

// A node's function and its epilogue, which start from the input `source`.
struct ElementwiseMap {
  int source = 0;
  Epilogue epilogue;
};
// Unless the function takes or gives something other than floats.
std::optional<ElementwiseMap> AsMap(const ir::Elementwise& op, const ir::Node& node);

// How a kernel lays its results over the matrix to which it applies a chain.
struct ResultForm {
  Sizes shape;
  int column_axis = 0;
  int64_t group_width = 0;  // If the columns come in groups, each of which starts a new vector.
  std::optional<DType> residual;  // If the kernel can fetch one addend of this type ahead.
};

// The first of the trailing axes that are one run in `x`, in `out` and in each of the chain's
// operands, which are among `in`: the longest rows that a map from `x` to `out` can have.
int ColumnAxisOfMap(const Operand& x, std::span<const EpilogueOp> epilogue, std::span<const Operand> in,
                    const Operand& out);

}  // namespace skiff::gpu
