// Interprets fused routines, with a thread for each element. All of a block runs the same routine,
// so its branches never diverge. The registers lie in shared memory, which can be indexed.
#include "backends/cuda/kernels/common.cuh"
#include "backends/cuda/kernels/routines.h"
#include "backends/gpu/formulas.h"

namespace skiff::cuda {
namespace {

using Kind = EncodedInstruction::Kind;

__device__ float AsFloat(int64_t word) { return __int_as_float(static_cast<int>(word)); }

// Converts as storing to `dtype` and loading again would.
template <typename V>
__device__ int64_t ToRegister(DType dtype, V x) {
  if (dtype == DType::kFloat32) return __float_as_uint(static_cast<float>(x));
  if (dtype == DType::kBool) return x != 0;
  if (dtype == DType::kInt64) return ToInteger<int64_t>(x);
  const auto narrow = ToInteger<int32_t>(x);
  return dtype == DType::kInt32  ? narrow
         : dtype == DType::kInt8 ? static_cast<int8_t>(narrow)
                                 : static_cast<uint8_t>(narrow);
}

__device__ int64_t Compute(const EncodedInstruction& op, int64_t x, int64_t y, Fault* fault) {
  const auto dtype = static_cast<DType>(op.dtype);
  const bool converts = op.kind == Kind::kConvert;
  if (op.on_floats) {
    return ToRegister(
        dtype, converts ? AsFloat(x) : OnFloats(op.fn, op.alpha, op.beta, AsFloat(x), AsFloat(y)));
  }
  bool divided_by_zero = false;
  if (!converts) {
    x = OnIntegers(op.fn, ToInteger<int64_t>(op.alpha), ToInteger<int64_t>(op.beta), x, y,
                   &divided_by_zero);
  }
  if (divided_by_zero) Report({fault, op.step}, Fault::Kind::kDivisionByZero);
  return ToRegister(dtype, x);
}

// Runs a load, a gather or a store, whose axes start at `axis`.
__device__ int64_t Access(const EncodedInstruction& op, const EncodedAxis* axis, int index,
                          int64_t x, Fault* fault) {
  int at = 0;
#pragma unroll 1
  for (int i = 0; i < op.rank; ++i, ++axis) {
    const EncodedAxis run = *axis;
    const Division position = Divide(index, run.extent);
    at += position.rest * run.stride;
    index = position.quotient;
  }
  const Array array = {
      reinterpret_cast<void*>(op.number), static_cast<DType>(op.dtype), {}, op.alpha};
  if (op.kind == Kind::kStore) {
    HoldsFloats(array) ? StoreAs(array, at, AsFloat(x)) : StoreAs(array, at, x);
    return 0;
  }
  if (op.kind == Kind::kGather) {
    const int extent = axis->extent.value;
    if (x < -extent || x >= extent) {
      Report({fault, op.step}, Fault::Kind::kIndexOutOfRange, x, extent);
      return 0;
    }
    at += static_cast<int>(x < 0 ? x + extent : x) * axis->stride;
  }
  return HoldsFloats(array) ? __float_as_uint(LoadAs<float>(array, at))
                            : LoadAs<int64_t>(array, at);
}

__global__ void __launch_bounds__(RoutineArgs::kThreads)
    RoutineKernel(const __grid_constant__ RoutineArgs args) {
  extern __shared__ int64_t all_registers[];
  int64_t* const registers = all_registers + threadIdx.x;
  int own = 0;
  while (own + 1 < args.count && args.routines[own + 1].first_block <= blockIdx.x) ++own;
  const RoutineArgs::Routine routine = args.routines[own];
  const auto* const code =
      args.code != nullptr ? static_cast<const EncodedAxis*>(args.code) : args.short_code;
  const auto* word = code + routine.first_word;
  const auto* const end = code + routine.end_word;
  const int index = (blockIdx.x - routine.first_block) * RoutineArgs::kThreads + threadIdx.x;
  // The threads bring the code into the L1 cache together, so that they do not wait for each line.
  for (const auto* line = word + threadIdx.x * 2; line < end; line += RoutineArgs::kThreads * 2)
    *registers = line->stride;
  AwaitInputs();
  if (index >= routine.size) return;

  while (word < end) {
    const auto op = *reinterpret_cast<const EncodedInstruction*>(word);
    word += sizeof(op) / sizeof(*word);
    const auto read = [&](int source) {
      return source < 0 ? op.number : registers[source * RoutineArgs::kThreads];
    };
    int64_t x = read(op.sources[0]);
    switch (op.kind) {
      case Kind::kNumber:
        break;
      case Kind::kIndex:
        x = index;
        break;
      case Kind::kApply:
      case Kind::kConvert:
        x = op.fn == Fn::kSelect ? read(x != 0 ? op.sources[1] : op.sources[2])
                                 : Compute(op, x, read(op.sources[1]), args.fault);
        break;
      case Kind::kLoad:
      case Kind::kGather:
      case Kind::kStore:
        x = Access(op, word, index, x, args.fault);
        word += op.rank + (op.kind == Kind::kGather ? 1 : 0);
    }
    if (op.target >= 0) registers[op.target * RoutineArgs::kThreads] = x;
  }
}

}  // namespace

void Launch(const Queue& queue, const RoutineArgs& args) {
  const int shared_bytes = args.registers * RoutineArgs::kThreads * sizeof(int64_t);
  Start<RoutineKernel>(
      queue, {static_cast<unsigned>(args.blocks), RoutineArgs::kThreads, shared_bytes}, args);
}

}  // namespace skiff::cuda
