// The weights of a fully connected layer or a convolution, as a packed matrix for each group.
#pragma once

#include <vector>

#include "backends/cpu/exec/kernel.h"
#include "backends/cpu/gemm/packed_matrix.h"

namespace skiff::cpu {

// How many groups the node's convolution is run in. Groups that are narrower than the product
// would leave lanes idle, so neighbours join, with zeros between them.
int64_t JoinedGroups(const ir::Node& conv);
// Its weights in that many groups, as [filter][tap][channel].
Tensor JoinedWeights(Source& source);

// The fastest format for the node, with groups of this size.
PackedMatrix::Format FormatOf(const Source& source, int64_t depth, int64_t columns);

// `shape` is that of one group's matrix. Column i of `weights` is filter i.
std::vector<PackedMatrix> PackGroups(Source& source, const MatrixView& weights, int64_t groups,
                                     const PackedMatrix& shape);

}  // namespace skiff::cpu
