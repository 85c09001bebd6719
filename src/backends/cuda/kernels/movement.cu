// Kernels that move elements. A thread has one element of the result.
#include "backends/cuda/kernels/common.cuh"

namespace skiff::cuda {
namespace {

__device__ void Move(const Array& in, int from, const Array& out, int to, bool vectors = false) {
  if (vectors) {
    static_cast<uint4*>(out.data)[to] = static_cast<const uint4*>(in.data)[from];
    return;
  }
  HoldsFloats(in) ? StoreAs(out, to, LoadAs<float>(in, from))
                  : StoreAs(out, to, LoadAs<int64_t>(in, from));
}

__global__ void CopyKernel(const __grid_constant__ Copy args) {
  const auto [at] = Locate(args.space, ThreadIndex(), args.in, args.out);
  AwaitInputs();
  if (ThreadIndex() >= args.space.size) return;
  if (args.in.data == nullptr) {
    StoreAs<int64_t>(args.out, at[1], at[0]);
  } else {
    Move(args.in, at[0], args.out, at[1], args.vectors);
  }
}

// Returns the input index that position i, counted from the input's start, reads, or -1 if it takes
// the constant.
__device__ int Unpad(PadArgs::Mode mode, int i, int extent) {
  if (i >= 0 && i < extent) return i;
  switch (mode) {
    case PadArgs::Mode::kReflect:
      return i < 0 ? -i : 2 * (extent - 1) - i;
    case PadArgs::Mode::kReplicate:
      return i < 0 ? 0 : extent - 1;
    case PadArgs::Mode::kCircular:
      return (i % extent + extent) % extent;
    case PadArgs::Mode::kConstant:
      break;
  }
  return -1;
}

__global__ void PadKernel(const __grid_constant__ PadArgs args) {
  AwaitInputs();
  if (ThreadIndex() >= args.space.size) return;
  int index = ThreadIndex();
  int from = 0;
  int to = 0;
  bool inside = true;
  for (int axis = 0; axis < args.space.rank; ++axis) {
    const Division position = Divide(index, args.space.extents[axis]);
    const int source = Unpad(args.mode, position.rest - args.before[axis], args.extents[axis]);
    inside = inside && source >= 0;
    from += source * args.in.strides[axis];
    to += position.rest * args.out.strides[axis];
    index = position.quotient;
  }
  inside ? Move(args.in, from, args.out, to) : StoreAs(args.out, to, args.value);
}

__global__ void GatherKernel(const __grid_constant__ GatherArgs args) {
  const auto [at] = Locate(args.space, ThreadIndex(), args.in, args.indices, args.out);
  AwaitInputs();
  if (ThreadIndex() >= args.space.size) return;
  const auto index = LoadAs<int64_t>(args.indices, at[1]);
  if (index < -args.extent || index >= args.extent)
    return Report(args.sink, Fault::Kind::kIndexOutOfRange, index, args.extent);
  Move(args.in, at[0] + static_cast<int>(index < 0 ? index + args.extent : index) * args.stride,
       args.out, at[2], args.vectors);
}

}  // namespace

void Launch(const Queue& queue, const Copy& args) {
  Start<CopyKernel>(queue, ThreadEach(queue, args.space.size), args);
}
void Launch(const Queue& queue, const PadArgs& args) {
  Start<PadKernel>(queue, ThreadEach(queue, args.space.size), args);
}
void Launch(const Queue& queue, const GatherArgs& args) {
  Start<GatherKernel>(queue, ThreadEach(queue, args.space.size), args);
}

}  // namespace skiff::cuda
