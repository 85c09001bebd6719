// Vectors for the instruction set that this file is being compiled for, named by SKIFF_ISA.
#pragma once

#include <hwy/highway.h>

#include <cstdint>

#include "backends/cpu/kernels/table.h"

// For lambdas, and for loops over arrays that must end up in registers.
#define SKIFF_INLINE __attribute__((always_inline))
#define SKIFF_UNROLL _Pragma("GCC unroll 32")

#define SKIFF_HAS_INT16_PRODUCTS (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2)
#define SKIFF_HAS_INT8_PRODUCTS (SKIFF_HAS_INT16_PRODUCTS || HWY_ARCH_ARM_A64)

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
void AddDepthwise(Table& table);
void AddWinograd(Table& table);
void AddElementwise(Table& table);
void AddRowKernels(Table& table);

HWY_INLINE Vector Splat(float x) { return hn::Set(kFloats, x); }
HWY_INLINE Vector Zeros() { return hn::Zero(kFloats); }
HWY_INLINE Vector Load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void Store(Vector x, float* to) { hn::StoreU(x, kFloats, to); }
HWY_INLINE int64_t Least(int64_t a, int64_t b) { return a < b ? a : b; }

// Hides where a pointer came from. The compiler then steps one address along, where it would work
// out one for each element of an unrolled loop and spill them.
template <typename T>
HWY_INLINE void Opaque(T*& pointer) {
  asm("" : "+r"(pointer));
}

// The two ways to touch memory, with one interface: a whole vector, and its first lanes.
struct Whole {
  HWY_INLINE Vector Load(const float* from) const { return hn::LoadU(kFloats, from); }
  HWY_INLINE Vector LoadOr(const float* from, Vector) const { return Load(from); }
  HWY_INLINE void Store(Vector x, float* to) const { hn::StoreU(x, kFloats, to); }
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

 private:
  hn::Mask<Floats> mask_;
  [[maybe_unused]] int64_t count_;
};

// Calls visit(part, offset) for each vector of a row.
template <typename Visitor>
HWY_INLINE void ForEachVector(int64_t count, Visitor visit) {
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) visit(Whole{}, at);
  if constexpr (kLanes > 1) {
    if (at < count) visit(Partial(count - at), at);
  }
}

// A NaN in x survives: with x second, that is what the x86 instructions give.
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

HWY_INLINE Vector Rounded(Vector x, const Rounding& rounding) {
  x = AtMost(AtLeast(x * Splat(rounding.scale), Splat(rounding.low)), Splat(rounding.high));
  return hn::Round(x) * Splat(rounding.step);
}

using Unsigned = hn::RebindToUnsigned<Floats>;

// Adding this rounds, and leaves the integer in the low bits.
inline constexpr float kToInteger = 0x1.8p23F;

// In the low byte of each word. NaN becomes the lowest multiple.
HWY_INLINE hn::Vec<Unsigned> Quantized(Vector x, const Rounding& rounding) {
  const Vector multiple = hn::Max(x * Splat(rounding.scale), Splat(rounding.low));
  return hn::BitCast(Unsigned(), hn::Min(multiple, Splat(rounding.high)) +
                                     Splat(kToInteger + static_cast<float>(rounding.byte_zero)));
}

// Of a whole vector.
HWY_INLINE void StoreBytes(Vector x, const Rounding& rounding, void* to) {
  const hn::Rebind<uint8_t, Floats> bytes;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3  // Highway takes two shuffles for this.
  const hn::Vec<decltype(bytes)> low{
      _mm512_maskz_cvtepi32_epi8(0xffff, Quantized(x, rounding).raw)};
#else
  const auto low = hn::TruncateTo(bytes, Quantized(x, rounding));
#endif
  hn::StoreU(low, bytes, static_cast<uint8_t*>(to));
}

// What follows the residual in a head, on N sums at once so that each test is made once.
template <int N>
HWY_INLINE void Activate(const Head& head, Vector (&sums)[N]) {
  const Vector alpha = Splat(head.alpha);
  const Vector beta = Splat(head.beta);
  if (head.activation == Head::Activation::kClamp) {
    SKIFF_UNROLL for (Vector& x : sums) x = AtMost(AtLeast(x, alpha), beta);
  } else if (head.activation == Head::Activation::kHardSwish) {
    SKIFF_UNROLL for (Vector& x : sums) x = x * HardSigmoid(x, alpha, beta);
  }
  if (head.is_scaled) {
    SKIFF_UNROLL for (Vector& x : sums) x = hn::MulAdd(x, Splat(head.scale), Splat(head.shift));
  }
  if (head.rounding != nullptr) {
    SKIFF_UNROLL for (Vector& x : sums) x = Rounded(x, *head.rounding);
  }
}

// Finishes and stores the first `count` of N neighbouring cells, from cell `first`, at one channel.
template <bool MayBeBytes = false, int N, typename Part>
HWY_INLINE void StoreCells(const Target& target, int64_t first, int64_t count, int64_t channel,
                           const Part& part, Vector (&sums)[N]) {
  if (const float* residual = target.head.residual) {
    const int64_t pitch = target.head.residual_pitch;
    residual += first * pitch + channel;
    SKIFF_UNROLL for (int i = 0; i < N; ++i, residual += pitch) {
      Opaque(residual);
      if (i < count) sums[i] += part.Load(residual);
    }
  }
  Activate(target.head, sums);
  const int64_t pitch = target.pitch;
  if (MayBeBytes && target.to_bytes != nullptr) {
    const Rounding rounding = *target.to_bytes;
    float* words = target.data + first * pitch + channel / 4;
    SKIFF_UNROLL for (int i = 0; i < N; ++i, words += pitch) {
      Opaque(words);
      if (i < count) StoreBytes(sums[i], rounding, words);
    }
    return;
  }
  float* out = target.data + first * pitch + channel;
  SKIFF_UNROLL for (int i = 0; i < N; ++i, out += pitch) {
    Opaque(out);
    if (i < count) part.Store(sums[i], out);
  }
}

}  // namespace skiff::cpu::kernels::SKIFF_ISA
