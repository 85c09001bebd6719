// Epilogues as the GPUs see them: elementwise functions on floats, which a kernel applies to its
// results before it stores them. A "map" is a kernel that only loads its input and runs an
// epilogue.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backends/gpu/operand.h"
#include "ir/graph.h"

namespace skiff::gpu {

struct EpilogueOp : ir::EpilogueOp {
  std::optional<float> scalar;  // The operand's value, if it is one constant.
};
using Epilogue = std::vector<EpilogueOp>;

Epilogue EpilogueOf(const ir::Node& node);
// Returns the scale and the bias that attention applies to Q K^T before the softmax.
Epilogue ScoringOf(const ir::Attention& op, const ir::Node& node);

// An elementwise node as a map: `epilogue` holds the node's own function and then those fused after
// it, and starts from the input with the index `source`.
struct ElementwiseMap {
  int source = 0;
  Epilogue epilogue;
};
// Returns nothing if the function takes or gives something other than floats.
std::optional<ElementwiseMap> AsMap(const ir::Elementwise& op, const ir::Node& node);

// How a kernel's results, of `shape`, form the matrix to which it applies an epilogue. The axes
// from `column_axis` on are the columns, and the others are the rows.
struct ResultForm {
  Sizes shape;
  int column_axis = 0;
  // Columns may come in groups this wide, each of which starts a new vector.
  int64_t group_width = 0;
  // It is set if the kernel can prefetch one addend: of float32 if this is, or else a narrower one.
  std::optional<DType> residual;
  bool is_scaled = false;  // The kernel has its own use for the epilogue's scale.
};

// Returns the column axis that gives a map from `x` to `out` its longest rows. The axes from there
// on are evenly spaced in `x`, in `out`, and in each operand of the epilogue, which are among `in`.
int ColumnAxisOfMap(const Operand& x, std::span<const EpilogueOp> epilogue,
                    std::span<const Operand> in, const Operand& out);

}  // namespace skiff::gpu
