// The elementwise kernels: a fast one for what EpilogueArgs can hold, and a general one that
// applies any one function.
#include "backends/cuda/kernels/epilogue.cuh"
#include "backends/gpu/formulas.h"

namespace skiff::cuda {
namespace {

__global__ void MapKernel(const __grid_constant__ Map args, const Divisor vectors,
                          const bool backwards) {
  const auto [row, vector] = Divide(ThreadIndex(backwards), vectors);
  const int column = vector * kVectorSize;
  EpilogueRunner<1> epilogue(args.epilogue, column, args.columns - column);
  epilogue.FetchConstants();
  AwaitInputs();
  if (row >= args.rows) return;
  Floats x[1];
  LoadFloats(args.in, row, column, args.columns - column, x[0]);
  epilogue.Run({row}, x);
}

struct MapParts {
  static constexpr int kMostParts = 4;
  MapPart parts[kMostParts];
  Divisor vectors[kMostParts];
  Divisor count;
  int block_rows = 0;
  bool backwards = false;
};

__global__ void MapPartsKernel(const __grid_constant__ MapParts args) {
  const auto [block, index] = Divide(BlockIndex(args.backwards), args.count);
  const MapPart& part = args.parts[index];
  const Map& map = part.map;
  const int first_row = block * args.block_rows;
  const int items = min(args.block_rows, map.rows - first_row) * args.vectors[index].value;
  const int in_width = Divide(part.width.value, part.x_repeats).quotient;
  AwaitInputs();
#pragma unroll 1
  for (int item = threadIdx.x; item < items; item += blockDim.x) {
    const auto [row, vector] = Divide(item, args.vectors[index]);
    const auto [line, x] = Divide(first_row + row, part.width);
    const int in_row =
        Divide(line, part.y_repeats).quotient * in_width + Divide(x, part.x_repeats).quotient;
    const int column = vector * kVectorSize;
    Floats values[1];
    LoadFloats(map.in, in_row, column, map.columns - column, values[0]);
    EpilogueRunner<1>(map.epilogue, column, map.columns - column)
        .FetchAndRun({first_row + row}, values);
  }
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
  Start<MapKernel>(queue, ThreadEach(queue, int64_t{args.rows} * vectors.value), args, vectors,
                   queue.backwards);
}

void Launch(const Queue& queue, std::span<const MapPart> parts) {
  while (!parts.empty()) {
    MapParts args = {.count = Divisor(std::min<int64_t>(parts.size(), MapParts::kMostParts)),
                     .backwards = queue.backwards};
    int rows = 0;
    int vectors = 0;
    for (int i = 0; i < args.count.value; ++i) {
      args.parts[i] = parts[i];
      args.vectors[i] = Divisor(Blocks(parts[i].map.columns, kVectorSize));
      rows = std::max(rows, parts[i].map.rows);
      vectors = std::max(vectors, args.vectors[i].value);
    }
    args.block_rows = std::max(kThreads / vectors, 1);
    Start<MapPartsKernel>(
        queue, {static_cast<unsigned>(Blocks(rows, args.block_rows) * args.count.value)}, args);
    parts = parts.subspan(args.count.value);
  }
}

void Launch(const Queue& queue, const Apply& args) {
  StartEither<ApplyKernel<float>, ApplyKernel<int64_t>>(HoldsFloats(args.in[args.arity - 1]), queue,
                                                        ThreadEach(queue, args.space.size), args);
}

}  // namespace skiff::cuda
