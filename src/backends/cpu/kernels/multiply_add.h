// The multiply-add instruction of each GEMM format. Those that Highway lacks are written in
// assembly, which needs no compiler flag, and so no further copy of all the other kernels.
#pragma once

#include "backends/cpu/kernels/simd.h"

namespace skiff::cpu::kernels::SKIFF_ISA {

// Which of the scales of GemmArgs multiply a finished sum.
enum class Scales { kNone, kRowsAndColumns };

using Integers = hn::Vec<Words>;

// Add does sum += a * b. On ARM, AddLane multiplies b by one lane of a, which may also be a single
// word. Its statements are volatile to keep their order, without which the compiler spills
// registers.
struct FloatMultiplyAdd {
  using Tag = Floats;
  static constexpr Scales kScales = Scales::kNone;
  static constexpr bool kHasOffsets = false;

  static HWY_INLINE void Add(Vector a, Vector b, Vector& sum) { sum = hn::MulAdd(a, b, sum); }
#if HWY_ARCH_ARM_A64
  template <int Lane, typename Left>
  static HWY_INLINE void AddLane(Left a, Vector b, Vector& sum) {
    asm volatile("fmla %0.4s, %1.4s, %2.s[%c3]" : "+w"(sum.raw) : "w"(b.raw), "w"(a), "i"(Lane));
  }
#endif
};

// This leaves out each term whose weight is -0.
struct GroupedMultiplyAdd : FloatMultiplyAdd {
  static HWY_INLINE void Add(Vector a, Vector b, Vector& sum) {
    const auto is_absent =
        hn::RebindMask(kFloats, hn::BitCast(kWords, b) == hn::Set(kWords, INT32_MIN));
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    sum.raw = _mm512_mask3_fmadd_ps(a.raw, b.raw, sum.raw, hn::Not(is_absent).raw);
#else
    sum = hn::MulAdd(hn::IfThenZeroElse(is_absent, a), b, sum);
#endif
  }
};

#if HWY_ARCH_ARM_A64
// Two rows of four elements times two columns, which gives four sums, row by row.
struct Bf16MatrixProduct : FloatMultiplyAdd {
  static HWY_INLINE void Add(Vector a, Vector b, Vector& sums) {
    asm volatile(".arch armv8.2-a+bf16\n bfmmla %0.4s, %1.8h, %2.8h"
                 : "+w"(sums.raw)
                 : "w"(a.raw), "w"(b.raw));
  }
};
#elif SKIFF_HAS_BF16_GEMM
struct Bf16DotProduct : FloatMultiplyAdd {
  static HWY_INLINE void Add(Vector a, Vector b, Vector& sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  }
};
#endif

#if SKIFF_HAS_INT16_GEMM
// Without AVX-512, the assembler must be told to use AVX-VNNI's encoding.
#if HWY_TARGET <= HWY_AVX3
#define SKIFF_VNNI(instruction) instruction " %2, %1, %0"
#else
#define SKIFF_VNNI(instruction) "%{vex%} " instruction " %2, %1, %0"
#endif

struct Int16Pairs {
  using Tag = Words;
  static constexpr Scales kScales = Scales::kRowsAndColumns;
  static constexpr bool kHasOffsets = false;

  static HWY_INLINE void Add(Integers a, Integers b, Integers& sum) {
    Integers products;
    // These are one statement, or the compiler would multiply ahead and run out of registers.
    asm("vpmaddwd %3, %2, %1\n vpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(products.raw)
        : "v"(a.raw), "v"(b.raw));
  }
};

struct Int16DotProduct : Int16Pairs {
  static HWY_INLINE void Add(Integers a, Integers b, Integers& sum) {
    asm(SKIFF_VNNI("vpdpwssd") : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  }
};
#endif

#if SKIFF_HAS_INT8_GEMM
struct Int8DotProduct {
#if HWY_ARCH_ARM_A64
  static HWY_INLINE void Add(Integers a, Integers b, Integers& sum) {
    asm(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(b.raw), "w"(a.raw));
  }
  template <int Lane, typename Left>
  static HWY_INLINE void AddLane(Left a, Integers b, Integers& sum) {
    asm volatile(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.4b[%c3]"
                 : "+w"(sum.raw)
                 : "w"(b.raw), "w"(a), "i"(Lane));
  }
  // Two rows of eight bytes times two columns, which gives four sums, row by row.
  static HWY_INLINE void AddMatrix(int8x16_t a, Integers b, Integers& sums) {
    asm volatile(".arch armv8.2-a+i8mm\n smmla %0.4s, %1.16b, %2.16b"
                 : "+w"(sums.raw)
                 : "w"(a), "w"(b.raw));
  }
#else
  static HWY_INLINE void Add(Integers a, Integers b, Integers& sum) {
    asm(SKIFF_VNNI("vpdpbusd") : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  }
#endif
};
#endif

}  // namespace skiff::cpu::kernels::SKIFF_ISA
