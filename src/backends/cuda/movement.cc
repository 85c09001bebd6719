// Lays out the arguments of pads, gathers, pools and resizes.
#include "backends/cuda/movement.h"

#include "backends/cuda/epilogue.h"

namespace skiff::cuda {
namespace {

// Lists a repetition as a part of a concatenation, and returns true, if the strides allow that.
bool TryAsPart(Call& call, const Operand& in, const Operand& out) {
  const std::optional<Matrix> from = AsMatrix(in, 3);
  if (call.joint == nullptr || !from || !AsMatrix(out, 3)) return false;
  WithEpilogue(call, {}, {out.shape, 3}, out, [&](const EpilogueArgs& store) {
    const Map map = {*from, static_cast<int>(out.size() / out.shape[3]),
                     static_cast<int>(out.shape[3]), store};
    call.joint->maps.push_back({map, Divisor(out.shape[2]), Divisor(out.shape[1] / in.shape[1]),
                                Divisor(out.shape[2] / in.shape[2])});
  });
  return true;
}

}  // namespace

void RunIota(Call& call, const Operand& out) {
  RunCopy(call, {nullptr, DType::kInt64, out.shape, {1}}, out);
}

void RunExtents(Call& call, const Ints& elements, const Operand& out) {
  RunCopy(call, Dense(call.Table(elements), DType::kInt64, out.shape), out);
}

void RunPad(Call& call, const Operand& in, const Sizes& before, ir::Pad::Mode mode, double value,
            const Operand& out) {
  static_assert(static_cast<int>(PadArgs::Mode::kCircular) ==
                static_cast<int>(ir::Pad::Mode::kCircular));
  PadArgs args = {{static_cast<int>(out.size()), out.rank()},
                  {in.data, in.dtype, {}, in.scale},
                  {out.data, out.dtype, {}, out.scale}};
  for (int i = 0; i < out.rank(); ++i) {
    const int axis = out.rank() - 1 - i;
    args.space.extents[i] = Divisor(out.shape[axis]);
    args.in.strides[i] = static_cast<int>(in.strides[axis]);
    args.out.strides[i] = static_cast<int>(out.strides[axis]);
    args.before[i] = static_cast<int>(before[axis]);
    args.extents[i] = static_cast<int>(in.shape[axis]);
  }
  args.mode = static_cast<PadArgs::Mode>(mode);
  args.value = value;
  Launch(call.queue, args);
}

void RunGather(Call& call, const Operand& starts, const Run& axis, const Operand& indices,
               const Operand& out) {
  GatherArgs args;
  args.space = Place(out.shape, {{starts, args.in}, {indices, args.indices}, {out, args.out}});
  args.extent = static_cast<int>(axis.extent);
  args.stride = static_cast<int>(axis.stride);
  args.sink = call.sink;
  const int vector = 16 / static_cast<int>(SizeOf(out.dtype));
  args.vectors = args.indices.strides[0] == 0 && args.stride % vector == 0 &&
                 WidenToVectors(args.space, args.in, args.out);
  if (args.vectors) args.stride /= vector;
  Launch(call.queue, args);
}

void RunSample(Call& call, const gpu::Sampler& sampler) {
  if (const auto copy = sampler.AsRepetition()) {
    if (call.held)
      call.held->repetition = sampler;
    else if (!TryAsPart(call, sampler.in, sampler.out))
      RunCopy(call, copy->first, copy->second);
    return;
  }
  const void* table = call.Table(sampler.Table());
  const Operand& out = sampler.out;
  const auto* taps = static_cast<const int2*>(table);
  const int* starts = static_cast<const int*>(table) + sampler.StartsInTable();
  WithEpilogue(call, {}, {out.shape, 3}, out, [&](const EpilogueArgs& fused) {
    Launch(call.queue, Sample{AsImage(sampler.in),
                              {starts, taps, Divisor(out.shape[1])},
                              {starts + sampler.y.starts.size(), taps + sampler.y.taps.size(),
                               Divisor(out.shape[2])},
                              static_cast<int>(out.size() / out.shape[3]),
                              static_cast<int>(out.shape[3]),
                              sampler.max,
                              sampler.average,
                              fused});
  });
}

}  // namespace skiff::cuda
