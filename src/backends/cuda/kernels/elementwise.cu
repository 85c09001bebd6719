// The elementwise kernels: a fast one for what EpilogueArgs can hold, and a general one that
// applies any one function.
#include "backends/cuda/kernels/epilogue.cuh"
#include "backends/gpu/formulas.h"

namespace skiff::cuda {
namespace {

__global__ void MapKernel(const __grid_constant__ Map args, const Divisor vectors) {
  const auto [row, vector] = Divide(ThreadIndex(), vectors);
  const int column = vector * kVectorSize;
  EpilogueRunner<1> epilogue(args.epilogue, column, args.columns - column);
  epilogue.FetchConstants();
  AwaitInputs();
  if (row >= args.rows) return;
  Floats x[1];
  LoadFloats(args.in, row, column, args.columns - column, x[0]);
  epilogue.Run({row}, x);
}

__device__ float Compute(const Apply& args, float x, float y) {
  return OnFloats(args.fn, args.alpha, args.beta, x, y);
}

__device__ int64_t Compute(const Apply& args, int64_t x, int64_t y) {
  bool divided_by_zero = false;
  const int64_t result = OnIntegers(args.fn, ToInteger<int64_t>(args.alpha),
                                    ToInteger<int64_t>(args.beta), x, y, &divided_by_zero);
  if (divided_by_zero) Report(args.sink, Fault::Kind::kDivisionByZero);
  return result;
}

template <typename V>
__global__ void ApplyKernel(const __grid_constant__ Apply args) {
  const auto [at] = Locate(args.space, ThreadIndex(), args.in[0], args.in[1], args.in[2], args.out);
  AwaitInputs();
  if (ThreadIndex() >= args.space.size) return;
  const V x = LoadAs<V>(args.in[0], at[0]);
  const int second = args.fn == Fn::kSelect && x == 0 ? 2 : 1;
  const V y = args.arity > 1 ? LoadAs<V>(args.in[second], second == 1 ? at[1] : at[2]) : 0;
  StoreAs(args.out, at[3], Compute(args, x, y));
}

}  // namespace

void Launch(const Queue& queue, const Map& args) {
  const Divisor vectors(Blocks(args.columns, kVectorSize));
  Start<MapKernel>(queue, ThreadEach(queue, int64_t{args.rows} * vectors.value), args, vectors);
}

void Launch(const Queue& queue, const Apply& args) {
  StartEither<ApplyKernel<float>, ApplyKernel<int64_t>>(HoldsFloats(args.in[args.arity - 1]), queue,
                                                        ThreadEach(queue, args.space.size), args);
}

}  // namespace skiff::cuda
