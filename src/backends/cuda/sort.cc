// Lays out the arguments of top-k and of scatters.
#include "backends/cuda/sort.h"

#include "backends/cuda/epilogue.h"
#include "backends/cuda/kernels/sort.h"
#include "backends/cuda/reductions.h"

namespace skiff::cuda {
namespace {

SortBuffers BuffersFor(Call& call, int64_t keys) {
  const auto buffer = [&] {
    constexpr int64_t kWords = sizeof(SortKey) / sizeof(int64_t);
    return static_cast<SortKey*>(call.Scratch(DType::kInt64, {keys, kWords}).data);
  };
  return {buffer(), buffer()};
}

}  // namespace

Step Lower(const ir::TopK& op, const ir::Node&, const Compiler&) {
  return {[axis = op.axis, largest = op.largest](Call& call) {
    const Operand& in = call.in[0];
    const Operand& values = call.out[0];
    const Operand& indices = call.out[1];
    if (values.shape[axis] == 1) {
      const auto kind = largest ? ReductionArgs::Kind::kMax : ReductionArgs::Kind::kMin;
      return RunReduction(call, {ReductionArgs::Work::kTop1, kind}, axis, in, values, indices);
    }
    Sizes starts = in.shape;
    starts[axis] = 1;
    TopKArgs args = {.in_stride = static_cast<int>(in.strides[axis]),
                     .values_stride = static_cast<int>(values.strides[axis]),
                     .indices_stride = static_cast<int>(indices.strides[axis]),
                     .extent = static_cast<int>(in.shape[axis]),
                     .k = static_cast<int>(values.shape[axis]),
                     .largest = largest};
    args.space = Place(starts, {{in, args.in}, {values, args.values}, {indices, args.indices}});
    args.buffers = BuffersFor(call, int64_t{args.space.size} * args.sorted_count());
    Launch(call.queue, args);
  }};
}

Step Lower(const ir::Scatter& op, const ir::Node&, const Compiler&) {
  static_assert(static_cast<int>(ScatterArgs::Combine::kMin) ==
                static_cast<int>(ir::Scatter::Combine::kMin));
  return {[op](Call& call) {
    const Operand& indices = call.in[1];
    const Operand& updates = call.in[2];
    RunCopy(call, call.in[0], call.out[0]);
    if (updates.size() == 0) return;
    ScatterArgs args = {
        .combine = static_cast<ScatterArgs::Combine>(op.combine),
        .indices = {indices.data, indices.dtype, {static_cast<int>(indices.strides[0])}},
        .count = static_cast<int>(indices.size()),
        .extent = static_cast<int>(call.out[0].shape[op.axis]),
        .stride = static_cast<int>(call.out[0].strides[op.axis]),
        .updates_stride = static_cast<int>(updates.strides[op.axis]),
        .buffers = BuffersFor(call, indices.size()),
        .sink = call.sink};
    Operand starts = call.out[0];
    starts.shape[op.axis] = 1;
    Operand position = {nullptr, DType::kInt32, updates.shape, Ints(updates.rank())};
    position.strides[op.axis] = 1;
    args.space = Place(updates.shape,
                       {{updates, args.updates}, {starts, args.out}, {position, args.position}});
    Launch(call.queue, args);
  }};
}

}  // namespace skiff::cuda
