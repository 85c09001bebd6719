// Declares one naive kernel for each primitive. These kernels are the oracle for the back ends,
// they fold constants, and they run whatever is too rare to deserve a fast kernel. Sums are taken
// in double.
#pragma once

#include <span>

#include "ir/ops.h"
#include "skiff/tensor.h"

namespace skiff::reference {

// The caller has allocated the results in their inferred types, and at least one of them is not
// empty.
struct Call {
  std::span<const Tensor> in;
  std::span<Tensor> out;
  const ir::Bindings& bind;
};

void Run(const ir::Constant& op, const Call& call);
void Run(const ir::Extents& op, const Call& call);
void Run(const ir::Iota& op, const Call& call);
void Run(const ir::Elementwise& op, const Call& call);
void Run(const ir::Cast& op, const Call& call);
void Run(const ir::Dequantize& op, const Call& call);
void Run(const ir::Reshape& op, const Call& call);
void Run(const ir::Transpose& op, const Call& call);
void Run(const ir::Slice& op, const Call& call);
void Run(const ir::Expand& op, const Call& call);
void Run(const ir::Concat& op, const Call& call);
void Run(const ir::Pad& op, const Call& call);
void Run(const ir::DepthToSpace& op, const Call& call);
void Run(const ir::Gather& op, const Call& call);
void Run(const ir::Scatter& op, const Call& call);
void Run(const ir::Conv& op, const Call& call);
void Run(const ir::Pool& op, const Call& call);
void Run(const ir::AdaptivePool& op, const Call& call);
void Run(const ir::Resize& op, const Call& call);
void Run(const ir::SamplePoints& op, const Call& call);
void Run(const ir::MatMul& op, const Call& call);
void Run(const ir::Attention& op, const Call& call);
void Run(const ir::Inverse& op, const Call& call);
void Run(const ir::LinearAlgebra& op, const Call& call);
void Run(const ir::Fourier& op, const Call& call);
void Run(const ir::Reduce& op, const Call& call);
void Run(const ir::Scan& op, const Call& call);
void Run(const ir::Softmax& op, const Call& call);
void Run(const ir::LayerNorm& op, const Call& call);
void Run(const ir::TopK& op, const Call& call);
void Run(const ir::BestClass& op, const Call& call);
void Run(const ir::Search& op, const Call& call);
void Run(const ir::Nms& op, const Call& call);
void Run(const ir::MatrixNms& op, const Call& call);
void Run(const ir::RegionPool& op, const Call& call);

// Views a shape as [outer, extent, inner] around one axis.
struct AroundAxis {
  AroundAxis(std::span<const int64_t> shape, int axis)
      : outer(Volume(shape.first(axis))),
        extent(shape[axis]),
        inner(Volume(shape.subspan(axis + 1))) {}

  int64_t outer;
  int64_t extent;
  int64_t inner;
};

// Advances `index` through `shape` in row-major order. Returns false once it has wrapped to zeros.
inline bool Advance(Ints& index, std::span<const int64_t> shape) {
  for (size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

// Returns the elements of an int32 or int64 tensor.
inline Ints ToInts(const Tensor& tensor) {
  if (tensor.dtype() == DType::kInt32)
    return {tensor.data<int32_t>(), tensor.data<int32_t>() + tensor.size()};
  return {tensor.data<int64_t>(), tensor.data<int64_t>() + tensor.size()};
}

}  // namespace skiff::reference
