// The reference kernels that only move elements: reshapes, slices, padding, gathers and scatters.
#include <algorithm>
#include <cstring>

#include "base/dtype.h"
#include "base/strided.h"
#include "ir/builder.h"
#include "reference/indices.h"
#include "reference/kernels.h"
#include "reference/sampling.h"

namespace skiff::reference {
namespace {

const std::byte* BytesOf(const Tensor& tensor) {
  return static_cast<const std::byte*>(tensor.raw());
}
std::byte* BytesOf(Tensor& tensor) { return static_cast<std::byte*>(tensor.raw()); }

// Fills the result, seen as `shape`, from the input read at `offset` with `strides`.
void CopyView(const Call& call, const Ints& shape, const Ints& strides, int64_t offset = 0) {
  const size_t size = SizeOf(call.in[0].dtype());
  const StridedLoops<2> loops(shape, {strides, DenseStrides(shape)});
  CopyRows(loops, 0, loops.row_count(), size, BytesOf(call.in[0]) + offset * size,
           call.out[0].raw());
}

template <typename T>
T Combine(ir::Scatter::Combine how, T old, T update) {
  using enum ir::Scatter::Combine;
  using Wrapping = std::conditional_t<std::is_floating_point_v<T>, T, uint64_t>;
  switch (how) {
    case kAdd:
      return static_cast<T>(static_cast<Wrapping>(old) + static_cast<Wrapping>(update));
    case kMul:
      return ConvertElement<T>(static_cast<Wrapping>(old) * static_cast<Wrapping>(update));
    case kMax:
      return std::max(old, update);
    case kMin:
      return std::min(old, update);
    case kAssign:
      break;
  }
  return update;
}

}  // namespace

void Run(const ir::Constant& op, const Call& call) {
  const Tensor tensor = op.load();
  std::memcpy(call.out[0].raw(), tensor.raw(), tensor.bytes());
}

void Run(const ir::Reshape&, const Call& call) { CopyView(call, {call.in[0].size()}, {1}); }

void Run(const ir::Transpose& op, const Call& call) {
  CopyView(call, call.out[0].shape(), ir::Permute(DenseStrides(call.in[0].shape()), op.order));
}

void Run(const ir::Slice& op, const Call& call) {
  Ints strides = DenseStrides(call.in[0].shape());
  const int64_t offset = call.bind(op.start) * strides[op.axis];
  if (call.out[0].shape()[op.axis] > 1) strides[op.axis] *= op.step;
  CopyView(call, call.out[0].shape(), strides, offset);
}

void Run(const ir::Expand&, const Call& call) {
  CopyView(call, call.out[0].shape(), BroadcastStrides(call.in[0].shape()));
}

void Run(const ir::DepthToSpace& op, const Call& call) {
  const Ints& in = call.in[0].shape();
  const Ints in_strides = DenseStrides(in);
  Ints channels = op.block;
  channels.push_back(call.out[0].shape().back());
  const Ints channel_strides = DenseStrides(channels);
  Ints shape = {in[0]};
  Ints strides = {in_strides[0]};
  for (size_t i = 0; i < op.block.size(); ++i) {
    shape.insert(shape.end(), {in[i + 1], op.block[i]});
    strides.insert(strides.end(), {in_strides[i + 1], channel_strides[i]});
  }
  shape.push_back(channels.back());
  strides.push_back(1);
  CopyView(call, shape, strides);
}

void Run(const ir::Concat& op, const Call& call) {
  const int64_t outer = AroundAxis(call.out[0].shape(), op.axis).outer;
  std::byte* out = BytesOf(call.out[0]);
  for (int64_t i = 0; i < outer; ++i) {
    for (const Tensor& part : call.in) {
      const size_t bytes = part.bytes() / outer;
      out = std::copy_n(BytesOf(part) + i * bytes, bytes, out);
    }
  }
}

void Run(const ir::Pad& op, const Call& call) {
  const Ints& in_shape = call.in[0].shape();
  const Ints& out_shape = call.out[0].shape();
  const Ints before = call.bind(op.before);
  // The axes after the last padded one move as a block.
  size_t rank = in_shape.size();
  while (rank > 0 && in_shape[rank - 1] == out_shape[rank - 1]) --rank;
  const int64_t block = Volume(std::span(in_shape).subspan(rank));
  VisitType(call.in[0].dtype(), [&]<typename T>(T) {
    const T* in = call.in[0].data<T>();
    T* out = call.out[0].data<T>();
    Ints index(rank);
    do {
      int64_t source = 0;
      for (size_t axis = 0; axis < rank && source >= 0; ++axis) {
        const int64_t i = PaddedIndex(op.mode, index[axis] - before[axis], in_shape[axis]);
        source = i < 0 ? -1 : source * in_shape[axis] + i;
      }
      out = source < 0 ? std::fill_n(out, block, ConvertElement<T>(op.value))
                       : std::copy_n(in + source * block, block, out);
    } while (Advance(index, out_shape));
  });
}

void Run(const ir::Gather& op, const Call& call) {
  const AroundAxis x(call.in[0].shape(), op.axis);
  Ints indices = ToInts(call.in[1]);
  for (int64_t& index : indices) index = CheckedIndex(index, x.extent);
  const size_t bytes = x.inner * SizeOf(call.in[0].dtype());
  const std::byte* in = BytesOf(call.in[0]);
  std::byte* out = BytesOf(call.out[0]);
  const auto copy = [&](auto size) {
    for (int64_t i = 0; i < x.outer; ++i) {
      for (int64_t index : indices) {
        std::memcpy(out, in + (i * x.extent + index) * size, size);
        out += size;
      }
    }
  };
  // Gathering single floats is common, and a call of memcpy for each would take ten times as long.
  bytes == sizeof(float) ? copy(std::integral_constant<size_t, sizeof(float)>()) : copy(bytes);
}

void Run(const ir::Scatter& op, const Call& call) {
  const AroundAxis x(call.in[0].shape(), op.axis);
  const Tensor& indices = call.in[1];
  if (call.out[0].raw() != call.in[0].raw())  // A loop scatters into its state in place.
    std::copy_n(BytesOf(call.in[0]), call.in[0].bytes(), BytesOf(call.out[0]));
  VisitType(call.in[0].dtype(), [&]<typename T>(T) {
    const T* update = call.in[2].data<T>();
    for (int64_t outer = 0; outer < x.outer; ++outer) {
      for (int64_t i = 0; i < indices.size(); ++i) {
        const int64_t index = indices.dtype() == DType::kInt64 ? indices.data<int64_t>()[i]
                                                               : indices.data<int32_t>()[i];
        T* place =
            call.out[0].data<T>() + (outer * x.extent + CheckedIndex(index, x.extent)) * x.inner;
        for (int64_t j = 0; j < x.inner; ++j) place[j] = Combine(op.combine, place[j], *update++);
      }
    }
  });
}

}  // namespace skiff::reference
