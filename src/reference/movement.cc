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
  if (in_shape.empty()) return CopyView(call, {1}, {1});
  // The axes after the last padded one move as a block, and so does the inside of that axis.
  size_t last = in_shape.size() - 1;
  while (last > 0 && in_shape[last] == out_shape[last] && before[last] == 0) --last;
  const int64_t block = Volume(std::span(in_shape).subspan(last + 1));
  const int64_t inside_end = std::min(out_shape[last], before[last] + in_shape[last]);
  VisitType(call.in[0].dtype(), [&]<typename T>(T) {
    const T* in = call.in[0].data<T>();
    T* out = call.out[0].data<T>();
    Ints index(last);
    do {
      int64_t row = 0;
      for (size_t axis = 0; axis < last && row >= 0; ++axis) {
        const int64_t i = PaddedIndex(op.mode, index[axis] - before[axis], in_shape[axis]);
        row = i < 0 ? -1 : row * in_shape[axis] + i;
      }
      for (int64_t x = 0; x < out_shape[last];) {
        const int64_t i = row < 0 ? -1 : PaddedIndex(op.mode, x - before[last], in_shape[last]);
        const int64_t count = x >= before[last] && x < inside_end ? inside_end - x : 1;
        out = i < 0 ? std::fill_n(out, count * block, ConvertElement<T>(op.value))
                    : std::copy_n(in + (row * in_shape[last] + i) * block, count * block, out);
        x += count;
      }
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
    T* out = call.out[0].data<T>();
    const auto scatter = [&](const auto* first) {
      const std::span places(first, indices.size());
      for (int64_t outer = 0; outer < x.outer; ++outer) {
        // This is how nonzero and masked_select move each element of a mask.
        if (x.inner == 1 && op.combine == ir::Scatter::Combine::kAssign) {
          T* line = out + outer * x.extent;
          const int64_t extent = x.extent;
          for (const int64_t index : places) line[CheckedIndex(index, extent)] = *update++;
          continue;
        }
        for (const int64_t index : places) {
          T* place = out + (outer * x.extent + CheckedIndex(index, x.extent)) * x.inner;
          for (int64_t j = 0; j < x.inner; ++j) place[j] = Combine(op.combine, place[j], *update++);
        }
      }
    };
    indices.dtype() == DType::kInt64 ? scatter(indices.data<int64_t>())
                                     : scatter(indices.data<int32_t>());
  });
}

}  // namespace skiff::reference
