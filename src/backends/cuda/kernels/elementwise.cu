// Elementwise work: a fast kernel for what a Tail can say, and a general one for the rest.
#include "backends/cuda/kernels/epilogue.cuh"

namespace skiff::cuda {
namespace {

using ir::Fn;

__global__ void MapKernel(const __grid_constant__ Map args, const Divisor vectors) {
  const auto [row, vector] = Divide(ThreadIndex(), vectors);
  const int column = vector * kLanes;
  Finisher<1> finisher(args.tail, column, args.columns - column);
  finisher.FetchConstants();
  AwaitInputs();
  if (row >= args.rows) return;
  Lanes x[1];
  LoadLanes(args.in, row, column, args.columns - column, x[0]);
  finisher.Finish({row}, x);
}

__device__ float Compute(const Apply& args, float x, float y) {
  const float a = args.alpha;
  const float b = args.beta;
  switch (args.fn) {
    case Fn::kAbs:
      return fabsf(x);
    case Fn::kCeil:
      return ceilf(x);
    case Fn::kClamp:
      return x < a ? a : x > b ? b : x;
    case Fn::kCos:
      return cosf(x);
    case Fn::kErf:
      return erff(x);
    case Fn::kExp:
      return expf(x);
    case Fn::kFloor:
      return floorf(x);
    case Fn::kGelu:
      return Gelu(x);
    case Fn::kGeluTanh:
      return 0.5F * x * (1 + tanhf(0.79788456F * (x + 0.044715F * x * x * x)));
    case Fn::kHardSigmoid:
      return HardSigmoid(x, a, b);
    case Fn::kHardSwish:
      return x * HardSigmoid(x, a, b);
    case Fn::kLeakyRelu:
      return x < 0 ? a * x : x;
    case Fn::kLog:
      return logf(x);
    case Fn::kRoundEven:
      return rintf(x);
    case Fn::kSigmoid:
      return Sigmoid(x);
    case Fn::kSin:
      return sinf(x);
    case Fn::kSqrt:
      return sqrtf(x);
    case Fn::kSwish:
      return x * Sigmoid(a * x);
    case Fn::kTanh:
      return tanhf(x);
    case Fn::kAdd:
      return x + y;
    case Fn::kSub:
      return x - y;
    case Fn::kMul:
      return x * y;
    case Fn::kDiv:
      return x / y;
    case Fn::kFloorDiv:
      return floorf(x / y);
    case Fn::kMod: {
      const float rest = fmodf(x, y);
      return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
    }
    case Fn::kMax:
      return MaxOrNan(x, y);
    case Fn::kMin:
      return MinOrNan(x, y);
    case Fn::kPow:
      return powf(x, y);
    default:
      return x < 0 ? x * y : x;
  }
}

// Integers wrap around, so sums and products are taken unsigned.
__device__ int64_t Compute(const Apply& args, int64_t x, int64_t y) {
  const auto bits = static_cast<uint64_t>(x);
  switch (args.fn) {
    case Fn::kAbs:
      return x < 0 ? 0 - bits : bits;
    case Fn::kClamp: {
      const auto low = ToInteger<int64_t>(args.alpha);
      return x < low ? low : min(x, ToInteger<int64_t>(args.beta));
    }
    case Fn::kAdd:
      return bits + y;
    case Fn::kSub:
      return bits - y;
    case Fn::kMul:
      return bits * y;
    case Fn::kDiv:
    case Fn::kFloorDiv:
    case Fn::kMod: {
      if (y == 0) {
        Report(args.sink, Fault::Kind::kDivisionByZero);
        return 0;
      }
      uint64_t quotient = y == -1 ? 0 - bits : x / y;
      if (args.fn != Fn::kDiv && quotient * y != bits && (x < 0) != (y < 0)) --quotient;
      return args.fn == Fn::kMod ? bits - quotient * y : quotient;
    }
    case Fn::kMax:
      return max(x, y);
    case Fn::kMin:
      return min(x, y);
    case Fn::kAnd:
      return x & y;
    case Fn::kOr:
      return x | y;
    case Fn::kXor:
      return x ^ y;
    default:  // Roundings.
      return x;
  }
}

template <typename V>
__global__ void ApplyKernel(const __grid_constant__ Apply args) {
  const auto [at] = Locate(args.space, ThreadIndex(), args.in[0], args.in[1], args.in[2], args.out);
  AwaitInputs();
  if (ThreadIndex() >= args.space.size) return;
  V x = LoadAs<V>(args.in[0], at[0]);
  const int second = args.fn == Fn::kSelect && x == 0 ? 2 : 1;
  const V y = args.arity > 1 ? LoadAs<V>(args.in[second], second == 1 ? at[1] : at[2]) : 0;
  if (args.fn == Fn::kSelect) {
    x = y;
  } else if (ir::IsComparison(args.fn)) {
    x = (args.fn != Fn::kLess && x == y) || (args.fn != Fn::kEqual && x < y);
  } else {
    x = Compute(args, x, y);
  }
  StoreAs(args.out, at[3], x);
}

}  // namespace

void Launch(const Queue& queue, const Map& args) {
  const Divisor vectors(Blocks(args.columns, kLanes));
  Start<MapKernel>(queue, ThreadEach(queue, int64_t{args.rows} * vectors.value), args, vectors);
}

void Launch(const Queue& queue, const Apply& args) {
  StartEither<ApplyKernel<float>, ApplyKernel<int64_t>>(HoldsFloats(args.in[args.arity - 1]), queue,
                                                        ThreadEach(queue, args.space.size), args);
}

}  // namespace skiff::cuda
