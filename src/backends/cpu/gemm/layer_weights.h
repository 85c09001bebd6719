// The weights of a fully connected layer or a convolution, as a packed matrix for each group.
#pragma once

#include <vector>

#include "backends/cpu/exec/kernel.h"
#include "backends/cpu/gemm/packed_matrix.h"

namespace skiff::cpu {

// Returns the number of groups in which the convolution is run. A group with too few filters to
// fill a vector would leave lanes idle, so neighbouring groups are joined into one whose weights
// are block-diagonal.
int64_t JoinedGroups(const ir::Node& conv);
// Returns the weights for those joined groups, as [filter][tap][channel]. Those between different
// groups are -0, and no other is.
Tensor JoinedWeights(const Source& source);

// A layer's weights as a matrix whose column i is filter i, and the elements that it refers to.
struct WeightMatrix {
  Tensor elements;
  MatrixView view;
};
// Returns it for a MatMul or a Conv, with as few copies as it can. It may be packed only once.
WeightMatrix MatrixOf(const Source& source);

// Whether packed weights of this size stay in the L2 cache beside the activations. The estimate is
// that they do up to a quarter of it.
bool IsResident(int64_t weight_bytes);

// Estimates the cycles of a GEMM that computes for so many, and fetches its weights from
// memory.
double LayerCycles(double weight_bytes, double computing);
inline double LayerCycles(const PackedMatrix& matrix, double computing) {
  return LayerCycles(matrix.hot_size() * double{sizeof(float)}, computing);
}

// Tells what a layer with this one matrix can take in bf16.
Bf16Use Bf16UseOf(const PackedMatrix& matrix);

// Describes the node's GEMM for ChooseFormat, given the size of one group's matrix.
GemmProblem ProblemOf(const Source& source, int64_t depth, int64_t columns);

// Returns what the packed form depends on besides the weights, for WeightStore::PackOnce.
Ints PackingSettings(const Source& source);

// Packs a matrix for each group, with the size and format of `shape`. Column i of `weights` is
// filter i. Layers that share their weights share the result.
std::vector<PackedMatrix> PackGroups(const Source& source, const WeightMatrix& weights,
                                     int64_t groups, const PackedMatrix& shape);

}  // namespace skiff::cpu
