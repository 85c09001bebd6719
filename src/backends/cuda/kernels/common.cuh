// What all kernels share: launching, waiting for the previous kernel, and moving elements.
#pragma once

#include <cuda_fp16.h>

#include <type_traits>

#include "backends/cuda/kernels/kernels.h"

// Clusters, programmatic dependent launch, TMA and wgmma come all together or not at all. The host
// tells which by the version of the code that the driver chose: see QueueOf.
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
#define SKIFF_HOPPER 1
#elif __CUDA_ARCH__ == 900
#error "build for 90a, not for 90"
#else
#define SKIFF_HOPPER 0
#endif

// Turing lacks cp.async and TF32, and its MMA on halves is half as deep.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
#define SKIFF_TURING 1
#else
#define SKIFF_TURING 0
#endif

namespace skiff::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kWholeWarp = 0xffffffff;

constexpr int Blocks(int64_t items, int per_block) {
  return static_cast<int>((items + per_block - 1) / per_block);
}

// Instantiating this for a kernel registers the kernel when the module is loaded.
template <auto kKernel>
inline const Kernel* const kRegistered = RegisterKernel(reinterpret_cast<void*>(kKernel));

template <auto kKernel, typename... Args>
void Start(const Queue& queue, const Grid& grid, const Args&... args) {
  static_assert(std::is_same_v<decltype(kKernel), void (*)(Args...)>);
  const Argument arguments[] = {{reinterpret_cast<const std::byte*>(&args), sizeof(args)}..., {}};
  Enqueue(queue, kRegistered<kKernel>, grid, {arguments, sizeof...(args)});
}

template <auto kFirst, auto kSecond, typename... Args>
void StartEither(bool first, const Queue& queue, const Grid& grid, const Args&... args) {
  first ? Start<kFirst>(queue, grid, args...) : Start<kSecond>(queue, grid, args...);
}

// Calls `function` with a value of the C++ type of float32, float16 or int8.
template <typename Function>
void WithElementType(DType dtype, const Function& function) {
  if (dtype == DType::kInt8) return function(int8_t{});
  dtype == DType::kFloat16 ? function(__half{}) : function(float{});
}

// Returns a grid with a thread for each item. Small work gets small blocks, so that it spreads over
// the multiprocessors.
inline Grid ThreadEach(const Queue& queue, int64_t items, int most_threads = kThreads) {
  const int threads = items < int64_t{most_threads} * queue.multiprocessors ? 64 : most_threads;
  return {static_cast<unsigned>(Blocks(items, threads)), static_cast<unsigned>(threads)};
}

__device__ inline unsigned ThreadIndex() { return blockIdx.x * blockDim.x + threadIdx.x; }
// These are for kernels that follow Queue::backwards.
__device__ inline unsigned BlockIndex(bool backwards) {
  return backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
}
__device__ inline unsigned ThreadIndex(bool backwards) {
  return BlockIndex(backwards) * blockDim.x + threadIdx.x;
}

// Waits until the previous kernel's results can be read, and lets the next one start its prologue.
// Every block must call it, or the next kernel could overtake the previous one.
__device__ inline void AwaitInputs() {
#if SKIFF_HOPPER
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ inline void PrefetchToCache(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

struct Division {
  int quotient;
  int rest;
};
__device__ inline Division Divide(int n, const Divisor& d) {
  const int quotient = (__umulhi(n, d.multiplier) + n) >> d.shift;
  return {quotient, n - quotient * d.value};
}

// ---- Floats and halves

// Clamps to [-limit, limit]. NaN gives one of the ends.
__device__ inline float ClampMagnitude(float x, float limit) {
#if SKIFF_HOPPER
  asm("min.xorsign.abs.f32 %0, %0, %1;" : "+f"(x) : "f"(limit));
  return x;
#else
  return fminf(fmaxf(x, -limit), limit);
#endif
}

inline constexpr float kLargestHalf = 65504;

// Brings a finite number into the range of a half. The added term is too small to change a finite
// result, but it restores infinity and NaN.
__device__ inline float SaturateToHalf(float x) {
  return fmaf(x, 0x1p-149F, ClampMagnitude(x, kLargestHalf));
}

__device__ inline uint32_t BitsOf(__half2 pair) { return reinterpret_cast<uint32_t&>(pair); }
__device__ inline uint32_t PackHalves(float low, float high) {
  return BitsOf(__floats2half2_rn(SaturateToHalf(low), SaturateToHalf(high)));
}

// Saturating costs more than converting, and is seldom needed. So this converts first, and does it
// again only if a result is not finite, which a product with zero shows.
template <int kCount>
__device__ void PackHalves(const float* x, uint32_t (&words)[kCount]) {
  const __half2 zero = __float2half2_rn(0);
  __half2 probe = zero;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const __half2 pair = __floats2half2_rn(x[2 * i], x[2 * i + 1]);
    probe = __hfma2(pair, zero, probe);
    words[i] = BitsOf(pair);
  }
  if (__builtin_expect(BitsOf(probe) == 0, 1)) return;
#pragma unroll
  for (int i = 0; i < kCount; ++i) words[i] = PackHalves(x[2 * i], x[2 * i + 1]);
}

#if SKIFF_TURING
__device__ inline float MaxOrNan(float a, float b) { return b != b || b > a ? b : a; }
__device__ inline float MinOrNan(float a, float b) { return b != b || b < a ? b : a; }
#else
__device__ inline float MaxOrNan(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
__device__ inline float MinOrNan(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif
__device__ inline float Clamp(float x, float low, float high) {
  return MinOrNan(MaxOrNan(x, low), high);
}

// ---- int8

// Next to this number, floats are 1 apart. Adding it rounds to the nearest integer, and adding to
// its bits converts one, both at four times the rate of the conversion instructions or more.
inline constexpr float kRounder = 0x1.8p23F;

__device__ inline float RoundToInt8(float x, float low = INT8_MIN, float high = INT8_MAX) {
  return Clamp(x, low, high) + kRounder - kRounder;
}

template <int kCount>
__device__ void Quantize(const Quantization& quantization, float (&x)[kCount]) {
  if (quantization.factor == 0) return;
#pragma unroll
  for (float& v : x) v = RoundToInt8(v * quantization.factor, quantization.low, quantization.high);
}

// Rounds four floats to int8, with saturation. NaN gives 0. Hopper needs one instruction for a
// pair.
__device__ inline uint32_t PackBytes(const float* x) {
  uint32_t word = 0;
#pragma unroll
  for (int i = 2; i >= 0; i -= 2) {
    asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;"
        : "+r"(word)
        : "r"(__float2int_rn(x[i + 1])), "r"(__float2int_rn(x[i])));
  }
  return word;
}

// Returns element i of an array of T that lies in registers.
template <typename T>
__device__ float ElementOf(const uint32_t* words, int i) {
  if constexpr (sizeof(T) == 1) {
    const int bits =
        __dp4a(static_cast<int>(words[i / 4]), 1 << i % 4 * 8, __float_as_int(kRounder));
    return __int_as_float(bits) - kRounder;
  } else {
    return static_cast<float>(reinterpret_cast<const T*>(words)[i]);
  }
}

// ---- Floats in memory

// These move the stored number, and leave any scale to the caller. The second takes no int8.
__device__ inline float LoadFloat(const void* data, DType dtype, int at) {
  if (dtype == DType::kFloat16) return __half2float(static_cast<const __half*>(data)[at]);
  if (dtype == DType::kInt8) return static_cast<const int8_t*>(data)[at];
  return static_cast<const float*>(data)[at];
}
__device__ inline void StoreFloat(void* data, DType dtype, int at, float x) {
  if (dtype == DType::kFloat16) {
    static_cast<__half*>(data)[at] = __float2half_rn(SaturateToHalf(x));
  } else {
    static_cast<float*>(data)[at] = x;
  }
}

using Floats = float[kVectorSize];

// kVectorSize elements as they lie in memory. Converting them only when they are needed lets other
// work overlap their load.
template <typename T>
struct Vector {
  static constexpr int kParts = sizeof(T) / 2;
  uint4 parts[kParts];

  __device__ static Vector Load(const void* data, int at) {
    Vector vector;
#pragma unroll
    for (int i = 0; i < kParts; ++i)
      vector.parts[i] = reinterpret_cast<const uint4*>(static_cast<const T*>(data) + at)[i];
    return vector;
  }
  __device__ static void Store(void* data, int at, const Floats& x) {
    T* to = static_cast<T*>(data) + at;
    if constexpr (kParts == 1) {
      uint32_t words[kVectorSize / 2];
      PackHalves(x, words);
      *reinterpret_cast<uint4*>(to) = {words[0], words[1], words[2], words[3]};
    } else {
      reinterpret_cast<float4*>(to)[0] = {x[0], x[1], x[2], x[3]};
      reinterpret_cast<float4*>(to)[1] = {x[4], x[5], x[6], x[7]};
    }
  }
  __device__ void Unpack(Floats& x) const {
#pragma unroll
    for (int i = 0; i < kVectorSize; ++i)
      x[i] = static_cast<float>(reinterpret_cast<const T*>(parts)[i]);
  }
};

template <>
struct Vector<int8_t> {
  uint2 words;

  __device__ static Vector Load(const void* data, int at) {
    return {*reinterpret_cast<const uint2*>(static_cast<const int8_t*>(data) + at)};
  }
  __device__ static void Store(void* data, int at, const Floats& x) {
    *reinterpret_cast<uint2*>(static_cast<int8_t*>(data) + at) = {PackBytes(x), PackBytes(x + 4)};
  }
  __device__ void Unpack(Floats& x) const {
#pragma unroll
    for (int i = 0; i < kVectorSize; ++i) x[i] = ElementOf<int8_t>(&words.x, i);
  }
};

// A vector of halves or of int8, whichever a run finds.
struct NarrowVector {
  uint4 words;

  __device__ static NarrowVector Load(const void* data, DType dtype, int at) {
    if (dtype == DType::kFloat16) return {Vector<__half>::Load(data, at).parts[0]};
    const uint2 bytes = Vector<int8_t>::Load(data, at).words;
    return {{bytes.x, bytes.y}};
  }
  __device__ void Unpack(DType dtype, Floats& x) const {
    dtype == DType::kFloat16 ? Vector<__half>{{words}}.Unpack(x)
                             : Vector<int8_t>{{words.x, words.y}}.Unpack(x);
  }
};

__device__ inline void ApplyScale(const Encoding& type, Floats& x) {
  if (type.scale == 0) return;
#pragma unroll
  for (float& value : x) value *= type.scale;
}

// Loads `count` elements, or kVectorSize if that is less, and fills the rest of `x` with zeros.
__device__ inline void LoadFloats(const void* data, const Encoding& type, bool aligned, int at,
                                  int stride, int count, Floats& x) {
  if (!aligned || count < kVectorSize) {
    const auto load = [&](const auto* elements) {
#pragma unroll
      for (int i = 0; i < kVectorSize; ++i)
        x[i] = i < count ? static_cast<float>(elements[at + i * stride]) : 0;
    };
    type.dtype == DType::kFloat32   ? load(static_cast<const float*>(data))
    : type.dtype == DType::kFloat16 ? load(static_cast<const __half*>(data))
                                    : load(static_cast<const int8_t*>(data));
  } else if (type.dtype == DType::kFloat16) {
    Vector<__half>::Load(data, at).Unpack(x);
  } else if (type.dtype == DType::kFloat32) {
    Vector<float>::Load(data, at).Unpack(x);
  } else {
    Vector<int8_t>::Load(data, at).Unpack(x);
  }
  ApplyScale(type, x);
}

__device__ inline int OffsetOf(const Matrix& m, int row, int column) {
  const auto [outer, inner] = Divide(row, m.inner);
  return outer * m.outer_stride + inner * m.inner_stride + column * m.column_stride;
}

__device__ inline int OffsetOfResidual(const EpilogueArgs& epilogue, int row, int column) {
  const Matrix& m = epilogue.residual;
  const auto [outer, inner] = Divide(row, m.inner);
  return (outer >> epilogue.upsampling.y_bits) * m.outer_stride +
         (inner >> epilogue.upsampling.x_bits) * m.inner_stride + column;
}

__device__ inline void LoadFloats(const Matrix& m, int row, int column, int count, Floats& x) {
  LoadFloats(m.data, m.type, m.aligned, OffsetOf(m, row, column), m.column_stride, count, x);
}

// ---- Elements of any type

// Loads an element of any type as V, the type that the kernel computes in.
template <typename V>
__device__ V LoadAs(const Array& array, int at) {
  const float unit = Encoding{array.dtype, array.scale}.unit();
  switch (array.dtype) {
    case DType::kFloat32:
      return static_cast<V>(static_cast<const float*>(array.data)[at]);
    case DType::kFloat16:
      return static_cast<V>(LoadFloat(array.data, DType::kFloat16, at) * unit);
    case DType::kInt64:
      return static_cast<V>(static_cast<const int64_t*>(array.data)[at]);
    case DType::kInt32:
      return static_cast<V>(static_cast<const int32_t*>(array.data)[at]);
    case DType::kInt8:
      return static_cast<V>(LoadFloat(array.data, DType::kInt8, at) * unit);
    default:
      return static_cast<const uint8_t*>(array.data)[at];
  }
}

// Converts as ConvertElement does: floats saturate, NaN gives the lowest integer, and integers wrap
// around.
template <typename Integer, typename V>
__device__ Integer ToInteger(V x) {
  if constexpr (std::is_floating_point_v<V>) {
    if (x != x) return Integer{1} << (sizeof(Integer) * 8 - 1);
  }
  return static_cast<Integer>(x);
}

template <typename V>
__device__ void StoreAs(const Array& array, int at, V x) {
  if constexpr (std::is_floating_point_v<V>) {
    if (array.scale != 0) x = RoundToInt8(__fdividef(x, array.scale));
  }
  switch (array.dtype) {
    case DType::kFloat32:
    case DType::kFloat16:
      return StoreFloat(array.data, array.dtype, at, static_cast<float>(x));
    case DType::kInt64:
      static_cast<int64_t*>(array.data)[at] = ToInteger<int64_t>(x);
      return;
    case DType::kInt32:
      static_cast<int32_t*>(array.data)[at] = ToInteger<int32_t>(x);
      return;
    case DType::kBool:
      static_cast<bool*>(array.data)[at] = x != 0;
      return;
    default:
      static_cast<uint8_t*>(array.data)[at] = static_cast<uint8_t>(ToInteger<int32_t>(x));
  }
}

constexpr bool HoldsFloats(const Array& array) {
  return array.dtype == DType::kFloat32 || array.dtype == DType::kFloat16 || array.scale != 0;
}

template <int kCount>
struct Offsets {
  int at[kCount] = {};
};

// Returns the offset of element `index` of `space` in each of the arrays.
template <typename... Arrays>
__device__ Offsets<sizeof...(Arrays)> Locate(const Space& space, int index,
                                             const Arrays&... arrays) {
  Offsets<sizeof...(Arrays)> offsets;
#pragma unroll 1
  for (int axis = 0; axis < space.rank; ++axis) {
    const Division position = Divide(index, space.extents[axis]);
    int i = 0;
    ((offsets.at[i++] += position.rest * arrays.strides[axis]), ...);
    index = position.quotient;
  }
  return offsets;
}

__device__ inline void Report(const FaultSink& sink, Fault::Kind kind, int64_t index = 0,
                              int64_t extent = 0) {
  *sink.fault = {kind, sink.step, index, extent};
}

// ---- Functions that epilogues and gpu/formulas.h share

__device__ inline float Quantize(float x, float a, float b) { return b * RoundToInt8(a * x); }
__device__ inline float HardSigmoid(float x, float a, float b) { return Clamp(a * x + b, 0, 1); }
// Saturation is free, but makes 0 of NaN. The product restores it.
__device__ inline float HardSwish(float x, float a, float b) { return x * __saturatef(a * x + b); }
// This takes two instructions. Its relative error is about 2^-24 times (2 + abs(x)).
__device__ inline float FastExp(float x) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.44269504F));
  return x;
}
__device__ inline float Sigmoid(float x) { return __fdividef(1, 1 + FastExp(-x)); }
__device__ inline float Swish(float x, float a) { return x * Sigmoid(a * x); }
__device__ inline float GeluTanh(float x) {
  return 0.5F * x * (1 + tanhf(0.79788456F * (x + 0.044715F * x * x * x)));
}
// This uses formula 7.1.26 of Abramowitz and Stegun for erfc, which is within 1.5e-7.
__device__ inline float Gelu(float x) {
  const float t = __fdividef(1, 1 + 0.23164189F * fabsf(x));
  const float series =
      t * (0.127414796F +
           t * (-0.142248368F + t * (0.7107068705F + t * (-0.7265760135F + t * 0.5307027145F))));
  const float half_erfc = series * FastExp(-0.5F * x * x);
  return x * (x < 0 ? half_erfc : 1 - half_erfc);
}

}  // namespace skiff::cuda
