// Interprets the program of a loop (see loop.h).
#include <cooperative_groups.h>

#include "backends/cuda/kernels/common.cuh"
#include "backends/cuda/kernels/loop.h"
#include "backends/gpu/formulas.h"

namespace skiff::cuda {
namespace {

using Kind = LoopHeader::Kind;

struct LoopArgs {
  LoopProgram programs[2];
  Fault* fault = nullptr;
};

__device__ void SyncBlocks(const LoopArgs& args) {
  if (args.programs[0].is_wide()) return cooperative_groups::this_grid().sync();
#if SKIFF_HOPPER
  if (gridDim.z > 1) {
    asm volatile("barrier.cluster.arrive.release;\nbarrier.cluster.wait.acquire;" ::: "memory");
    return;
  }
#endif
  __syncthreads();
}

// Returns the same place in the shared memory of the cluster's block `rank`.
template <typename T>
__device__ T* InBlock(int rank, T* address) {
#if SKIFF_HOPPER
  asm("mapa.u64 %0, %0, %1;" : "+l"(address) : "r"(rank));
#endif
  return address;
}

// Out of line, the rare functions keep the interpreter small enough for the instruction cache.
__device__ __noinline__ float ComputeAny(Fn fn, float a, float b, float x, float y) {
  return OnFloats(fn, a, b, x, y);
}

template <int kCount>
__device__ void Compute(const ir::Function& f, float (&x)[kCount], const float (&y)[kCount]) {
  const auto each = [&](auto function) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) x[i] = function(x[i], y[i]);
  };
  if (f.fn == Fn::kAdd) return each([](float a, float b) { return a + b; });
  if (f.fn == Fn::kMul) return each([](float a, float b) { return a * b; });
  if (f.fn == Fn::kSelect) return each([](float, float b) { return b; });
  if (f.fn == Fn::kTanh) return each([](float a, float) { return tanhf(a); });
  if (f.fn == Fn::kSigmoid) return each([](float a, float) { return Sigmoid(a); });
  if (f.fn == Fn::kSub) return each([](float a, float b) { return a - b; });
  each([&](float a, float b) { return ComputeAny(f.fn, f.alpha, f.beta, a, b); });
}

struct Integer {
  int64_t value;
  bool divided_by_zero;
};
__device__ __noinline__ Integer ComputeAny(Fn fn, float a, float b, int64_t x, int64_t y) {
  bool divided_by_zero = false;
  x = OnIntegers(fn, ToInteger<int64_t>(a), ToInteger<int64_t>(b), x, y, &divided_by_zero);
  return {x, divided_by_zero};
}

// Runs kWords. A decoder spends much of a round on counters, indices and flags, one after another.
__device__ void RunWords(const LoopInstruction& op, const LoopHeader& header, int thread,
                         int round) {
  if (thread >= header.busy_threads) return;
  const auto address_in = [&](const LoopOperand& x) {
    return x.data + (int64_t{round} * x.round_stride + thread * x.line_stride);
  };
  int64_t in[3];
#pragma unroll
  for (int i = 0; i < 3; ++i) {
    const char* from = address_in(op.in[i]);
    in[i] = 0;
    if (header.offsets[i] == 8) in[i] = *reinterpret_cast<const int64_t*>(from);
    if (header.offsets[i] == 4) in[i] = *reinterpret_cast<const int32_t*>(from);
    if (header.offsets[i] == 1) in[i] = *reinterpret_cast<const uint8_t*>(from);
  }
  char* const to = address_in(op.out);
  const bool converts = !op.on_floats && static_cast<DType>(op.out.dtype) == DType::kFloat32;
  // Picking among the commonest results takes less time than a branch to one of them.
  const Fn fn = header.fn;
  int64_t x = header.offsets[1] == 0 ? in[0] : in[0] != 0 ? in[1] : in[2];
  bool is_done = fn == Fn::kSelect;
  bool divided_by_zero = false;
#pragma unroll
  for (const Fn common : {Fn::kAdd, Fn::kSub, Fn::kAnd, Fn::kEqual, Fn::kLess}) {
    x = fn == common ? OnIntegers(common, 0, 0, in[0], in[1], &divided_by_zero) : x;
    is_done |= fn == common;
  }
  if (!is_done) x = ComputeAny(fn, header.alpha, header.beta, in[0], in[1]).value;
  if (converts) x = __float_as_int(static_cast<float>(x));
  if (header.strides[0] == 8) *reinterpret_cast<int64_t*>(to) = x;
  if (header.strides[0] == 4) *reinterpret_cast<int32_t*>(to) = static_cast<int32_t>(x);
  if (header.strides[0] == 1) *reinterpret_cast<bool*>(to) = x != 0;
}

// One item of an instruction, as one of its threads sees it.
class Item {
 public:
  // All of a warp's threads run together. Those past the last item repeat it, and store nothing.
  __device__ Item(const LoopInstruction& op, int index, int end, int thread, int round,
                  Fault* fault)
      : op_(op),
        lanes_(1 << op.lane_bits),
        lane_(thread & (lanes_ - 1)),
        is_live_(index < end),
        round_(round),
        fault_(fault) {
    index = min(index, end - 1);
#pragma unroll
    for (int axis = 0; axis < kLoopAxes - 1; ++axis) {
      const Division position = Divide(index, op.extents[axis]);
      place_[axis] = position.rest;
      index = position.quotient;
    }
    place_[kLoopAxes - 1] = index;
  }

  __device__ void Run() const {
    switch (op_.header.kind) {
      case Kind::kDot:
        return Dot();
      case Kind::kVectors:
        return ApplyToVectors();
      case Kind::kSoftmax:
        return Softmax();
      default:
        return op_.on_floats ? RunOn<float>() : RunOn<int64_t>();
    }
  }

 private:
  __device__ int OffsetIn(const LoopOperand& x) const {
    const int4 strides = *reinterpret_cast<const int4*>(x.strides);
    return round_ * x.round_stride + place_[0] * strides.x + place_[1] * strides.y +
           place_[2] * strides.z + place_[3] * strides.w;
  }
  __device__ float* FloatsOf(const LoopOperand& x) const {
    return reinterpret_cast<float*>(x.data) + OffsetIn(x);
  }

  // `along` counts elements of the operand's line.
  template <typename V>
  __device__ V Load(const LoopOperand& x, int along = 0) const {
    const int at = OffsetIn(x) + along * x.line_stride;
    const auto dtype = static_cast<DType>(x.dtype);
    if (dtype == DType::kFloat32) return static_cast<V>(reinterpret_cast<float*>(x.data)[at]);
    return LoadAs<V>({x.data, dtype}, at);
  }

  // Calls `visit` with the thread's elements of in[0]'s line, and their places. It loads several
  // before it uses any.
  template <typename V, typename Visitor>
  __device__ void VisitLine(Visitor visit) const {
    constexpr int kBatch = 4;
    const LoopOperand& in = op_.in[0];
    const auto dtype = static_cast<DType>(in.dtype);
    const char* const data = in.data;
    const int start = OffsetIn(in);
    const int stride = in.line_stride;
    const int extent = op_.extent;
#pragma unroll 1
    for (int first = lane_; first < extent; first += kBatch * lanes_) {
      V x[kBatch];
      const auto load = [&](auto type) {
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          x[i] = reinterpret_cast<const decltype(type)*>(
              data)[start + min(first + i * lanes_, extent - 1) * stride];
        }
      };
      if constexpr (std::is_same_v<V, float>) {
        load(float{});
      } else {
        dtype == DType::kInt64   ? load(int64_t{})
        : dtype == DType::kInt32 ? load(int32_t{})
        : dtype == DType::kInt8  ? load(int8_t{})
                                 : load(uint8_t{});
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i * lanes_ < extent) visit(x[i], first + i * lanes_);
      }
    }
  }

  // Calls `store` with each address that needs the result. The lanes from `lane` on share them.
  template <typename Storer>
  __device__ void Deliver(int lane, int lanes, Storer store) const {
    const int copies = !is_live_ ? 0 : op_.share > 0 && op_.out.is_shared ? gridDim.z : 1;
#pragma unroll 1
    for (int rank = lane; rank < copies; rank += lanes)
      store(copies > 1 ? InBlock(rank, op_.out.data) : op_.out.data);
  }

  template <typename V>
  __device__ void Store(V x, int along, int lane, int lanes) const {
    const int at = OffsetIn(op_.out) + along * op_.out.line_stride;
    const auto dtype = static_cast<DType>(op_.out.dtype);
    Deliver(lane, lanes, [&](char* data) {
      if (dtype != DType::kFloat32) return StoreAs({data, dtype}, at, x);
      reinterpret_cast<float*>(data)[at] = static_cast<float>(x);
    });
  }
  // All the item's threads must have the same value.
  template <typename V>
  __device__ void Store(V x) const {
    Store(x, 0, lane_, lanes_);
  }

  // Later faults may only follow from the first, which is therefore kept.
  __device__ void Fail(Fault::Kind kind, int64_t index = 0) const {
    if (*static_cast<volatile Fault::Kind*>(&fault_->kind) == Fault::Kind::kNone)
      Report({fault_, op_.step}, kind, index, op_.number);
  }

  // Turns an index into a place on a line of `number` elements, or returns -1.
  __device__ int PlaceOf(int64_t index) const {
    if (index >= -op_.number && index < op_.number) return index < 0 ? index + op_.number : index;
    Fail(Fault::Kind::kIndexOutOfRange, index);
    return -1;
  }

  __device__ float Function(float x, float y) const {
    float result[] = {x};
    Compute({op_.header.fn, op_.header.alpha, op_.header.beta}, result, {y});
    return result[0];
  }
  __device__ int64_t Function(int64_t x, int64_t y) const {
    const Integer result = ComputeAny(op_.header.fn, op_.header.alpha, op_.header.beta, x, y);
    if (result.divided_by_zero) Fail(Fault::Kind::kDivisionByZero);
    return result.value;
  }

  // Gives all the item's threads the combination of their values.
  template <typename V, typename Combiner>
  __device__ V AcrossLanes(V x, Combiner combine) const {
#pragma unroll 1
    for (int distance = lanes_ / 2; distance > 0; distance /= 2)
      x = combine(x, __shfl_xor_sync(kWholeWarp, x, distance));
    return x;
  }

  template <typename V>
  __device__ void RunOn() const {
    const Kind kind = op_.header.kind;
    if (kind == Kind::kReduce) return Reduce<V>();
    if (kind == Kind::kTop1) return FindFirst<V>();
    if (kind == Kind::kScatter) return Scatter<V>();
    V x;
    if (kind == Kind::kGather) {
      const int place = PlaceOf(Load<int64_t>(op_.in[1]));
      x = place < 0 ? 0 : Load<V>(op_.in[0], place);
    } else {
      x = Load<V>(op_.in[0]);
      const bool selects = op_.header.fn == Fn::kSelect;
      const V y = op_.arity > 1 ? Load<V>(op_.in[selects && x == 0 ? 2 : 1]) : x;
      x = selects ? y : Function(x, y);
      if constexpr (std::is_same_v<V, float>) {
        const ir::Function& then = op_.then;
        if (then.fn != Fn::kSelect) x = ComputeAny(then.fn, then.alpha, then.beta, x, x);
      }
    }
    Store(x);
  }

  __device__ void ApplyToVectors() const {
    const auto load = [&](const LoopOperand& operand, float(&x)[4]) {
      const float* from = FloatsOf(operand);
      const float4 v = operand.line_stride == 0 ? float4{*from, *from, *from, *from}
                                                : *reinterpret_cast<const float4*>(from);
      x[0] = v.x, x[1] = v.y, x[2] = v.z, x[3] = v.w;
    };
    float x[4], y[4];
    load(op_.in[0], x);
    load(op_.in[op_.arity - 1], y);
#pragma unroll 1
    for (int i = 0; i < 2; ++i) {
      Compute(i == 0 ? ir::Function{op_.header.fn, op_.header.alpha, op_.header.beta} : op_.then, x,
              y);
#pragma unroll
      for (int e = 0; e < 4; ++e) y[e] = x[e];
    }
    const int at = OffsetIn(op_.out) / 4;
    Deliver(0, 1,
            [&](char* data) { reinterpret_cast<float4*>(data)[at] = {x[0], x[1], x[2], x[3]}; });
  }

  __device__ static void Add(float a, float b, float4& sums) { sums.x += a * b; }
  __device__ static void Add(const float4& a, const float4& b, float4& sums) {
    sums = {sums.x + a.x * b.x, sums.y + a.y * b.y, sums.z + a.z * b.z, sums.w + a.w * b.w};
  }

  template <int kBatch, typename T>
  __device__ float SumOfProducts(const T* a, int a_stride, const T* b, int b_stride,
                                 int count) const {
    float4 sums = {};
#pragma unroll 1
    for (int first = lane_; first < count; first += kBatch * lanes_) {
      T x[kBatch] = {}, y[kBatch] = {};
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int k = first + i * lanes_;
        if (k < count) x[i] = a[k * a_stride], y[i] = b[k * b_stride];
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) Add(x[i], y[i], sums);
    }
    return (sums.x + sums.y) + (sums.z + sums.w);
  }

  __device__ void Dot() const {
    const float* a = FloatsOf(op_.in[0]);
    const float* b = FloatsOf(op_.in[1]);
    const auto of_vectors = [&](const void* x, const void* y) {
      return SumOfProducts<4>(static_cast<const float4*>(x), 1, static_cast<const float4*>(y), 1,
                              op_.extent / 4);
    };
    // The compiler loads more quickly from an address that it knows to be in shared memory.
    const auto as_shared = [](const float* x) {
      return __cvta_shared_to_generic(__cvta_generic_to_shared(x));
    };
    float sum;
    if (!op_.has_vectors) {
      sum = SumOfProducts<8>(a, op_.in[0].line_stride, b, op_.in[1].line_stride, op_.extent);
    } else if (op_.in[0].is_shared && op_.in[1].is_shared) {
      sum = of_vectors(as_shared(a), as_shared(b));
    } else {
      sum = of_vectors(a, b);
    }
    Store(AcrossLanes(sum, [](float x, float y) { return x + y; }));
  }

  // The host gives each thread at least one element, so no neutral value is needed.
  template <typename V>
  __device__ void Reduce() const {
    const Fn fn = op_.header.fn;
    const bool skips_nan = op_.header.alpha != 0;
    const auto combine = [&](V a, V b) {
      if (fn == Fn::kAdd) return a + b;
      const bool takes_b = skips_nan ? a != a : b != b;
      return takes_b || (fn == Fn::kMax ? b > a : b < a) ? b : a;
    };
    V result = 0;
    VisitLine<V>([&](V x, int place) { result = place == lane_ ? x : combine(result, x); });
    result = AcrossLanes(result, combine);
    Store(op_.number == 1 ? result : result / static_cast<V>(op_.number));
  }

  template <typename V>
  __device__ void FindFirst() const {
    const V wanted = Load<V>(op_.in[1]);
    int place = INT_MAX;
    VisitLine<V>([&](V x, int i) {
      if (x == wanted || (x != x && wanted != wanted)) place = min(place, i);
    });
    Store<int64_t>(AcrossLanes(place, [](int a, int b) { return min(a, b); }));
  }

  template <typename V>
  __device__ void Scatter() const {
#pragma unroll 1
    for (int i = 0; i < op_.extent; ++i) {
      const int place = PlaceOf(Load<int64_t>(op_.in[0], i));
      if (place < 0) return;
      const V before = op_.header.fn == Fn::kAdd ? Load<V>(op_.out, place) : 0;
      const V update = Load<V>(op_.in[1], i);
      Store(op_.header.fn == Fn::kAdd ? before + update : update, place, 0, 1);
    }
  }

  __device__ void Softmax() const {
    float top = -INFINITY;
    VisitLine<float>([&](float x, int) { top = fmaxf(top, x); });
    top = AcrossLanes(top, [](float a, float b) { return fmaxf(a, b); });
    float total = 0;
    VisitLine<float>([&](float x, int) { total += FastExp(x - top); });
    const float factor = __fdividef(1, AcrossLanes(total, [](float a, float b) { return a + b; }));
    const int at = OffsetIn(op_.out);
    const int stride = op_.out.line_stride;
    Deliver(0, 1, [&](char* data) {
      VisitLine<float>([&](float x, int i) {
        reinterpret_cast<float*>(data)[at + i * stride] = FastExp(x - top) * factor;
      });
    });
  }

  const LoopInstruction& op_;
  const int lanes_;
  const int lane_;
  const bool is_live_;
  const int round_;
  Fault* const fault_;
  int place_[kLoopAxes];
};

__device__ void RunItems(const LoopInstruction& op, int thread, int round, Fault* fault) {
  const int start = blockIdx.z * op.share;
  const int end = op.share > 0 ? min(start + op.share, op.size) : op.size;
  const int bits = op.lane_bits;
#pragma unroll 1
  for (int first = start + ((thread & -kWarp) >> bits); first < end; first += kLoopThreads >> bits)
    Item(op, first + (thread % kWarp >> bits), end, thread, round, fault).Run();
}

// Most instructions keep only a warp or two busy. So the lanes of a warp look at 32 instructions at
// once, and the warp then visits only its own, and the barriers.
__device__ void RunList(const LoopInstruction* ops, int count, char* shared, int round,
                        const LoopArgs& args) {
  using Barrier = LoopHeader::Barrier;
  const int own_thread = threadIdx.x;
  const auto thread_in = [&](const LoopHeader& header) {
    return (own_thread - header.first_thread) & (kLoopThreads - 1);
  };
#pragma unroll 1
  for (int last = kWarp - 1; last - kWarp + 1 < count; last += kWarp) {
    // The highest bit stands for the first instruction.
    const int index = last - own_thread % kWarp;
    LoopHeader seen;
    if (index < count) seen = ops[index].header;
    const unsigned own = __ballot_sync(kWholeWarp, (thread_in(seen) & -kWarp) < seen.busy_threads);
    const unsigned of_block = __ballot_sync(kWholeWarp, seen.barrier == Barrier::kBlock);
    const unsigned of_cluster = __ballot_sync(kWholeWarp, seen.barrier == Barrier::kCluster);
#pragma unroll 1
    for (unsigned left = own | of_block | of_cluster; left != 0;) {
      const int position = kWarp - 1 - __clz(left);
      const unsigned bit = 1U << position;
      left ^= bit;
      const LoopInstruction& op = ops[last - position];
      const LoopHeader header = op.header;
      if (of_block & bit) __syncthreads();
      if (of_cluster & bit) SyncBlocks(args);
      if ((own & bit) == 0) continue;
      __syncwarp();  // It is all the order that a warp's own instructions need.
      const int thread = thread_in(header);
      if (header.kind != Kind::kFlat) {
        header.kind == Kind::kWords ? RunWords(op, header, thread, round)
                                    : RunItems(op, thread, round, args.fault);
        continue;
      }
      const auto element = [&](int i, int stride) -> float& {
        return *reinterpret_cast<float*>(shared + header.offsets[i] +
                                         min(thread, header.busy_threads - 1) * stride);
      };
      float x[] = {element(0, header.strides[0])};
      const float y[] = {element(1, header.strides[1])};
      Compute({header.fn, header.alpha, header.beta}, x, y);
      if (thread < header.busy_threads) element(2, sizeof(float)) = x[0];
    }
  }
}

// Whether a fault is set. One thread decides for all, since they must leave in the same round.
__device__ bool IsStopped(const LoopArgs& args) {
  __shared__ bool own_flag;
  const LoopProgram& program = args.programs[0];
  bool* const flag = program.is_wide() ? program.is_stopped : &own_flag;
  if (threadIdx.x == 0 && blockIdx.z == 0) {
    *flag = *static_cast<volatile Fault::Kind*>(&args.fault->kind) != Fault::Kind::kNone;
#pragma unroll 1
    for (int rank = 1; rank < gridDim.z && !program.is_wide(); ++rank) *InBlock(rank, flag) = *flag;
  }
  SyncBlocks(args);
  return *flag;
}

__global__ void __launch_bounds__(kLoopThreads, 1)
    LoopKernel(const __grid_constant__ LoopArgs args) {
  constexpr int kRoundsPerPoll = 64;
  extern __shared__ __align__(16) char shared[];
  const LoopProgram& program = args.programs[blockIdx.y];
  auto* code = reinterpret_cast<LoopInstruction*>(shared + program.data_bytes);
#if !SKIFF_HOPPER
  if (program.spilled != nullptr)
    code = program.spilled + (size_t{blockIdx.x} * gridDim.z + blockIdx.z) * program.ends[2];
#endif
  for (int i = threadIdx.x; i < program.ends[2] * sizeof(LoopInstruction) / sizeof(uint4);
       i += kLoopThreads) {
    reinterpret_cast<uint4*>(code)[i] = reinterpret_cast<const uint4*>(program.instructions)[i];
  }
  __syncthreads();
  for (int i = threadIdx.x; i < program.ends[2] * 4; i += kLoopThreads) {
    LoopOperand& x = i % 4 == 3 ? code[i / 4].out : code[i / 4].in[i % 4];
    if (x.is_shared) x.data = shared + reinterpret_cast<intptr_t>(x.data);
    x.data += blockIdx.x * x.cluster_stride + static_cast<int64_t>(blockIdx.z) * x.block_stride;
  }
  AwaitInputs();

  // The first round is preceded, and the last followed, by one pass through another list.
  int list = 0;
  const int ends[] = {program.ends[0], program.ends[1], program.ends[2]};
#pragma unroll 1
  for (int round = -1;; ++round) {
    SyncBlocks(args);
    if (round >= 0) {
      bool goes_on =
          program.condition < 0 ? round < program.rounds : shared[program.condition] != 0;
      if (program.condition >= 0 && round % kRoundsPerPoll == kRoundsPerPoll - 1) {
        goes_on = !IsStopped(args) && goes_on;
        // A While has no use for its count, which must not overflow.
        round = 0;
      }
      list = goes_on ? 1 : 2;
    }
    const int first = list == 0 ? 0 : list == 1 ? ends[0] : ends[1];
    const int end = list == 0 ? ends[0] : list == 1 ? ends[1] : ends[2];
    RunList(code + first, end - first, shared, max(round, 0), args);
    if (list == 2) return;
  }
}

}  // namespace

void Launch(const Queue& queue, std::span<const LoopProgram> programs, Fault* fault) {
  while (!programs.empty()) {
    const LoopProgram& first = programs[0];
    const bool pairs = programs.size() > 1 && programs[1].clusters == first.clusters &&
                       programs[1].cluster_size == first.cluster_size && !first.is_wide() &&
                       !programs[1].is_wide();
    const LoopProgram& second = programs[pairs ? 1 : 0];
    Start<LoopKernel>(queue,
                      {dim3(first.clusters, pairs ? 2 : 1, first.cluster_size), kLoopThreads,
                       std::max(first.shared_bytes(), second.shared_bytes()), first.is_wide()},
                      LoopArgs{{first, second}, fault});
    programs = programs.subspan(pairs ? 2 : 1);
  }
}

}  // namespace skiff::cuda
