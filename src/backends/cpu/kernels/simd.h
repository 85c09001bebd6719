// The vector types and helpers that all kernels share, for the instruction set that SKIFF_ISA
// names.
#pragma once

#include <hwy/highway.h>

#include <cstdint>

#include "backends/cpu/kernels/table.h"

// These force lambdas to be inlined and loops to be unrolled, so that arrays of vectors stay in
// registers.
#define SKIFF_INLINE __attribute__((always_inline))
#define SKIFF_UNROLL _Pragma("GCC unroll 32")

#define SKIFF_HAS_INT16_GEMM (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2)
#define SKIFF_HAS_AMX (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3)
#define SKIFF_HAS_BF16_GEMM (SKIFF_HAS_AMX || HWY_ARCH_ARM_A64)
#define SKIFF_HAS_INT8_GEMM (SKIFF_HAS_INT16_GEMM || HWY_ARCH_ARM_A64)

namespace skiff::cpu::kernels::SKIFF_ISA {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;
inline constexpr Floats kFloats;
inline constexpr Words kWords;
inline constexpr int kLanes = hn::MaxLanes(kFloats);
inline constexpr int kRegisters = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;
static_assert(kLanes <= kMaxLanes);

// Each file of this folder fills in its part of the table.
void AddGemm(Table& table, Features features);
void AddScaling(Table& table);
void AddBf16(Table& table);
void AddBf16Storage(Bf16Kernels& kernels);
void AddAmx(Table& table, bool is_emulated);
void AddDigits(Table& table);
void AddInt8Gemm(Int8Kernels& kernels, Features features);
void AddInt8Amx(Int8Kernels& kernels, bool is_emulated);
void AddInt8Depthwise(Int8Kernels& kernels);
void AddInt8Rows(Int8Kernels& kernels);
void AddDepthwise(Table& table);
void AddWinograd(Table& table);
void AddElementwise(Table& table);
void AddReductions(Table& table);

HWY_INLINE Vector Splat(float x) { return hn::Set(kFloats, x); }
HWY_INLINE Vector Zeros() { return hn::Zero(kFloats); }
HWY_INLINE Vector Load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void Store(Vector x, float* to) { hn::StoreU(x, kFloats, to); }
HWY_INLINE int64_t Least(int64_t a, int64_t b) { return a < b ? a : b; }

// Hides a pointer's origin from the compiler, which then advances one address. Otherwise it would
// work out an address for each element of an unrolled loop, and spill them.
template <typename T>
HWY_INLINE void Opaque(T*& pointer) {
  asm("" : "+r"(pointer));
}

inline constexpr bool kStoresBf16 = SKIFF_HAS_BF16_GEMM;

// These convert between a vector of floats and half a vector of bf16. Rounding is volatile, so that
// it never runs ahead of the test that the CPU has it.
#if HWY_ARCH_ARM_A64
HWY_INLINE Vector Widened(uint16x4_t elements) {
  return Vector(vreinterpretq_f32_u32(vshll_n_u16(elements, 16)));
}

HWY_INLINE uint16x4_t Narrowed(Vector x) {
  uint16x4_t elements;
  asm volatile(".arch armv8.2-a+bf16\n bfcvtn %0.4h, %1.4s" : "=w"(elements) : "w"(x.raw));
  return elements;
}
#elif SKIFF_HAS_BF16_GEMM
// One shuffle puts each element in the upper half of a word.
HWY_INLINE Vector Widened(__m256i elements) {
  const __m512i places =
      _mm512_setr_epi32(0, 1 << 16, 2 << 16, 3 << 16, 4 << 16, 5 << 16, 6 << 16, 7 << 16, 8 << 16,
                        9 << 16, 10 << 16, 11 << 16, 12 << 16, 13 << 16, 14 << 16, 15 << 16);
  return Vector{_mm512_castsi512_ps(
      _mm512_maskz_permutexvar_epi16(0xaaaaaaaa, places, _mm512_castsi256_si512(elements)))};
}

HWY_INLINE __m256i Narrowed(Vector x) {
  __m256i elements;
  asm volatile("vcvtneps2bf16 %1, %0" : "=v"(elements) : "v"(x.raw));
  return elements;
}
#endif

// Whole and Partial load and store with one interface. Partial touches only the first lanes, for
// the tail of a row.
struct Whole {
  HWY_INLINE Vector Load(const float* from) const { return hn::LoadU(kFloats, from); }
  HWY_INLINE Vector LoadOr(const float* from, Vector) const { return Load(from); }
  HWY_INLINE void Store(Vector x, float* to) const { hn::StoreU(x, kFloats, to); }
#if SKIFF_HAS_BF16_GEMM
  HWY_INLINE Vector LoadBf16(const float* from) const {
    decltype(Narrowed(Zeros())) elements;
    __builtin_memcpy(&elements, from, sizeof(elements));
    return Widened(elements);
  }
  HWY_INLINE void StoreBf16(Vector x, float* to) const {
    const auto elements = Narrowed(x);
    __builtin_memcpy(to, &elements, sizeof(elements));
  }
#endif
};

class Partial {
 public:
  HWY_INLINE explicit Partial(int64_t count) : mask_(hn::FirstN(kFloats, count)), count_(count) {}

  HWY_INLINE Vector LoadOr(const float* from, Vector filler) const {
    return hn::IfThenElse(mask_, Load(from), filler);
  }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  // Half a vector is common, and is quicker without a mask that reaches into the next row.
  HWY_INLINE Vector Load(const float* from) const {
    if (count_ == kLanes / 2)
      return hn::ZeroExtendVector(kFloats, hn::LoadU(hn::Half<Floats>(), from));
    return hn::MaskedLoad(mask_, kFloats, from);
  }
  HWY_INLINE void Store(Vector x, float* to) const {
    if (count_ == kLanes / 2) return hn::StoreU(hn::LowerHalf(x), hn::Half<Floats>(), to);
    hn::BlendedStore(x, mask_, kFloats, to);
  }
#else  // Masked access would fault at the end of a page.
  HWY_NOINLINE Vector Load(const float* from) const {
    float lanes[kLanes] = {};
    __builtin_memcpy(lanes, from, count_ * sizeof(float));
    return hn::LoadU(kFloats, lanes);
  }
  HWY_NOINLINE void Store(Vector x, float* to) const {
    float lanes[kLanes];
    hn::StoreU(x, kFloats, lanes);
    __builtin_memcpy(to, lanes, count_ * sizeof(float));
  }
#endif
#if HWY_ARCH_ARM_A64
  HWY_NOINLINE Vector LoadBf16(const float* from) const {
    uint16x4_t elements = {};
    __builtin_memcpy(&elements, from, count_ * sizeof(uint16_t));
    return Widened(elements);
  }
  HWY_NOINLINE void StoreBf16(Vector x, float* to) const {
    const uint16x4_t elements = Narrowed(x);
    __builtin_memcpy(to, &elements, count_ * sizeof(uint16_t));
  }
#elif SKIFF_HAS_BF16_GEMM
  HWY_INLINE Vector LoadBf16(const float* from) const {
    return Widened(_mm256_maskz_loadu_epi16(mask_.raw, from));
  }
  HWY_INLINE void StoreBf16(Vector x, float* to) const {
    _mm256_mask_storeu_epi16(to, mask_.raw, Narrowed(x));
  }
#endif

 private:
  hn::Mask<Floats> mask_;
  [[maybe_unused]] int64_t count_;
};

// Gives a Whole or a Partial for elements of which a word holds `InWord`: floats, or bf16.
template <int InWord, typename Part>
struct Typed {
  HWY_INLINE Vector Load(const float* from) const {
    if constexpr (InWord == 1)
      return part.Load(from);
    else
      return part.LoadBf16(from);
  }
  HWY_INLINE void Store(Vector x, float* to) const {
    if constexpr (InWord == 1)
      part.Store(x, to);
    else
      part.StoreBf16(x, to);
  }

  const Part& part;
};

// Calls visit<InWord>() for a tensor of bf16 or of floats.
template <bool MayBeBf16, typename Visitor>
HWY_INLINE void ForType(bool is_bf16, Visitor visit) {
  if constexpr (MayBeBf16 && kStoresBf16) {
    if (is_bf16) return visit.template operator()<2>();
  }
  visit.template operator()<1>();
}

// Asks for a cache line to write to. If another core holds it, a plain prefetch would only share
// it, and the store would have to ask again.
HWY_INLINE void PrefetchForWriting(const float* at) { __builtin_prefetch(at, 1); }

// Calls visit(part, offset) for each vector of a row.
template <typename Visitor>
HWY_INLINE void ForEachVector(int64_t count, Visitor visit) {
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) visit(Whole{}, at);
  if constexpr (kLanes > 1) {
    if (at < count) visit(Partial(count - at), at);
  }
}

// AtLeast and AtMost keep a NaN in x. The x86 instructions do so if x is their second operand.
HWY_INLINE Vector AtLeast(Vector x, Vector low) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  return hn::Max(low, x);
#elif HWY_ARCH_ARM_A64
  return Vector(vmaxq_f32(x.raw, low.raw));
#else
  return hn::IfThenElse(x < low, low, x);
#endif
}

HWY_INLINE Vector AtMost(Vector x, Vector high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  return hn::Min(high, x);
#elif HWY_ARCH_ARM_A64
  return Vector(vminq_f32(x.raw, high.raw));
#else
  return hn::IfThenElse(x > high, high, x);
#endif
}

HWY_INLINE Vector HardSigmoid(Vector x, Vector slope, Vector offset) {
  return AtMost(AtLeast(hn::MulAdd(x, slope, offset), Zeros()), Splat(1));
}

HWY_INLINE Vector FakeQuantized(Vector x, const QuantizationParams& quantization) {
  x = AtMost(AtLeast(x * Splat(quantization.inverse_scale), Splat(quantization.low)),
             Splat(quantization.high));
  return hn::Round(x) * Splat(quantization.scale);
}

using Unsigned = hn::RebindToUnsigned<Floats>;

// Adding this to a small float rounds it, and leaves the integer in the low bits.
inline constexpr float kToInteger = 0x1.8p23F;

// Applies all of the epilogue that follows the residual. It takes N sums at once, so that each
// branch is taken only once.
template <int N>
HWY_INLINE void Activate(const RegisterEpilogue& epilogue, Vector (&sums)[N]) {
  const Vector alpha = Splat(epilogue.alpha);
  const Vector beta = Splat(epilogue.beta);
  if (epilogue.activation == RegisterEpilogue::Activation::kClamp) {
    SKIFF_UNROLL for (Vector& x : sums) x = AtMost(AtLeast(x, alpha), beta);
  } else if (epilogue.activation == RegisterEpilogue::Activation::kHardSwish) {
    SKIFF_UNROLL for (Vector& x : sums) x = x * HardSigmoid(x, alpha, beta);
  }
  if (epilogue.is_scaled) {
    SKIFF_UNROLL for (Vector& x : sums) x =
        hn::MulAdd(x, Splat(epilogue.scale), Splat(epilogue.shift));
  }
  if (epilogue.quantization != nullptr) {
    SKIFF_UNROLL for (Vector& x : sums) x = FakeQuantized(x, *epilogue.quantization);
  }
}

// Applies the epilogue to N neighbouring cells from cell `first`, and stores the first `count` of
// them. `sums` has one vector of channels for each. `also` takes them after the residual.
template <bool MayBeBf16 = false, int N, typename Part, typename Also>
HWY_INLINE void StoreCells(const Target& target, int64_t first, int64_t count, int64_t channel,
                           const Part& part, Vector (&sums)[N], Also also) {
  if (const float* residual = target.epilogue.residual) {
    ForType<MayBeBf16>(target.epilogue.is_residual_bf16, [&]<int InWord>() SKIFF_INLINE {
      const int64_t pitch = target.epilogue.residual_pitch;
      residual += first * pitch + channel / InWord;
      SKIFF_UNROLL for (int i = 0; i < N; ++i, residual += pitch) {
        Opaque(residual);
        if (i < count) sums[i] += Typed<InWord, Part>{part}.Load(residual);
      }
    });
  }
  also(sums);
  Activate(target.epilogue, sums);
  ForType<MayBeBf16>(target.is_bf16, [&]<int InWord>() SKIFF_INLINE {
    const int64_t pitch = target.pitch;
    float* out = target.data + first * pitch + channel / InWord;
    SKIFF_UNROLL for (int i = 0; i < N; ++i, out += pitch) {
      Opaque(out);
      if (i < count) Typed<InWord, Part>{part}.Store(sums[i], out);
    }
  });
}

template <bool MayBeBf16 = false, int N, typename Part>
HWY_INLINE void StoreCells(const Target& target, int64_t first, int64_t count, int64_t channel,
                           const Part& part, Vector (&sums)[N]) {
  StoreCells<MayBeBf16>(target, first, count, channel, part, sums, [](auto&) SKIFF_INLINE {});
}

}  // namespace skiff::cpu::kernels::SKIFF_ISA
