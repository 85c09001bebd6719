// Divides lines among work items, and records the kernels that work along them.
#include "backends/opencl/reductions.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "backends/opencl/elementwise.h"

namespace skiff::opencl {
namespace {

// A work item that adds up more elements than this takes long, and loses accuracy.
constexpr int64_t kLongestShare = 64;

int64_t CountLines(const Operand& in, int axis) {
  Sizes starts = in.shape;
  starts[axis] = 1;
  return Volume(starts);
}

// Returns how many work items share a line. It wants enough to fill the device, to keep each share
// within kLongestShare, and to read whole cache lines. It takes no more than fit in a work group
// and leave each four elements, rounded down to a power of two.
int64_t TeamSize(const Call& call, const Operand& in, int axis) {
  constexpr int64_t kCacheLine = 16;  // Adjacent work items should read this many adjacent floats.
  const int64_t lines = CountLines(in, axis);
  const int64_t extent = in.shape[axis];
  const bool is_contiguous = in.strides[axis] == 1;
  const int64_t wanted = std::max({call.capacity / std::max<int64_t>(lines, 1),
                                   extent / kLongestShare, is_contiguous ? kCacheLine : 1});
  const int64_t most = kGroupSize / (is_contiguous ? 1 : std::clamp<int64_t>(lines, 1, kCacheLine));
  return static_cast<int64_t>(
      std::bit_floor<uint64_t>(std::clamp<int64_t>(extent / 4, 1, std::min(wanted, most))));
}

// `arrays` are the result, the input, and any indices.
void RunReduction(Call& call, Kernel kernel, ReductionArgs args, int axis,
                  const std::vector<Operand>& arrays) {
  const Operand& in = arrays[1];
  Sizes starts = in.shape;
  starts[axis] = 1;
  const int64_t team_size = TeamSize(call, in, axis);
  args.space = SpaceOf(starts, arrays);
  args.extent = static_cast<int>(in.shape[axis]);
  args.in_stride = static_cast<int>(in.strides[axis]);
  args.out_stride = static_cast<int>(arrays[0].strides[axis]);
  args.team_shift = std::countr_zero<uint64_t>(team_size);
  args.parts = std::max(args.parts, 1);
  call.Run({kernel}, RoundUp(args.space.size * team_size, kGroupSize) * args.parts, args);
}

}  // namespace

void RunReduce(Call& call, ir::Reduce::Kind kind, int first, int end, const Operand& in,
               const Operand& out) {
  static_assert(kMin == static_cast<int>(ir::Reduce::Kind::kMin));
  Operand x =
      WithAxesMerged(StrideOf(in, first, end) ? in : Densified(call, in, in.dtype), first, end);
  const int code = static_cast<int>(kind);
  const float divisor = code == kMean ? x.shape[first] : 1;
  // A long line, as in a global average pool, is reduced in several rounds.
  while (x.shape[first] > TeamSize(call, x, first) * kLongestShare) {
    Sizes shape = x.shape;
    shape[first] = CeilDiv(shape[first], TeamSize(call, x, first) * kLongestShare / 4);
    const Operand partial = call.Scratch(DType::kFloat32, shape);
    RunReduction(call, Kernel::kReduce,
                 {.kind = code, .number = 1, .parts = static_cast<int>(shape[first])}, first,
                 {partial, x});
    x = partial;
  }
  RunReduction(call, Kernel::kReduce, {.kind = code, .number = divisor}, first, {out, x});
}

void RunSoftmax(Call& call, int axis, const Operand& in, const Operand& out) {
  RunReduction(call, Kernel::kSoftmax, {}, axis, {out, in});
}

Step Lower(const ir::LayerNorm& op, const ir::Node&, const Compiler&) {
  return {[op](Call& call) {
    RunReduction(call, Kernel::kLayerNorm, {.number = op.epsilon}, call.in[0].rank() - 1,
                 {call.out[0], call.in[0]});
  }};
}

Step Lower(const ir::TopK& op, const ir::Node&, const Compiler&) {
  return {[op](Call& call) {
    const int kind = op.largest ? kMax : kMin;
    const std::vector<Operand> arrays = {call.out[0], call.in[0], call.out[1]};
    const auto k = static_cast<int>(call.out[0].shape[op.axis]);
    if (k == 1) return RunReduction(call, Kernel::kTop1, {.kind = kind}, op.axis, arrays);
    Sizes starts = call.in[0].shape;
    const auto extent = static_cast<int>(std::exchange(starts[op.axis], 1));
    const auto stride = [&](int i) { return static_cast<int>(arrays[i].strides[op.axis]); };
    call.Run({Kernel::kTopK}, call.in[0].size(),
             TopKArgs{SpaceOf(starts, arrays), extent, stride(1), stride(0), stride(2), kind, k});
  }};
}

}  // namespace skiff::opencl
