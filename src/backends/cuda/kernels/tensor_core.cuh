// The tensor cores' instructions (mma.sync and wgmma), and the copies that feed them.
//
// A float is multiplied as the sum of two TF32 numbers (3xTF32): high * high + high * low + low *
// high leaves out 2^-22 of the product at most. Tensor cores round their sums towards zero, so long
// sums of floats are taken outside them.
#pragma once

#include "backends/cuda/kernels/common.cuh"

namespace skiff::cuda {

// Shared memory is copied and swizzled in "units" of this size.
inline constexpr int kUnitBytes = 16;

// The type in which products of T are summed.
template <typename T>
using SumOf = std::conditional_t<sizeof(T) == 1, int, float>;

__device__ inline uint32_t SharedAddress(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

#if SKIFF_TURING
// The copy goes through registers, and so has ended when this returns.
__device__ inline void CopyAsync(uint32_t to, const void* from, bool present = true) {
  const uint4 unit = present ? __ldg(static_cast<const uint4*>(from)) : uint4{};
  *static_cast<uint4*>(__cvta_shared_to_generic(to)) = unit;
}
__device__ inline void CommitCopies() {}
template <int kPending>
__device__ void AwaitCopies() {}
#else
// Starts to copy one unit to shared memory. If `present` is false, it writes zeros.
__device__ inline void CopyAsync(uint32_t to, const void* from, bool present = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
               "r"(present ? kUnitBytes : 0)
               : "memory");
}
__device__ inline void CommitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int kPending>
__device__ void AwaitCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}
#endif

// A fragment is four blocks of 8 rows by one unit. To load one, lane i gives the address of row i %
// 8 of block i / 8.
using Fragment = uint32_t[4];
__device__ inline void LoadFragment(uint32_t address, Fragment& f) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
               : "r"(address)
               : "memory");
}
__device__ inline void LoadTransposedFragment(uint32_t address, Fragment& f) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
               : "r"(address)
               : "memory");
}

__device__ inline uint32_t RoundToTf32(uint32_t bits) { return (bits + 0x1000) & 0xffffe000; }
// An infinity or a NaN goes into the low part, which meets only the other operand's high part. In
// the high part it would also meet a low part of zero, or of the other sign, and so give NaN.
__device__ inline void SplitTf32(uint32_t bits, uint32_t& high, uint32_t& low) {
  constexpr float kLargestTf32 = 0x1.ffcp127F;
  const float x = __uint_as_float(bits);
  high = RoundToTf32(__float_as_uint(ClampMagnitude(x, kLargestTf32)));
  low = __float_as_uint(x - __uint_as_float(high));
}
__device__ inline void SplitTf32(const Fragment& f, Fragment& high, Fragment& low) {
#pragma unroll
  for (int i = 0; i < 4; ++i) SplitTf32(f[i], high[i], low[i]);
}

// Adds to a warp's 16x8 sums the product of 16 rows and 8 columns that are two units deep. A lane
// holds the columns 2 * (lane % 4) and the next, of the row lane / 4 and the one 8 below it.
template <typename T>
__device__ void Mma(float* sums, const Fragment& a, uint32_t b0, uint32_t b1) {
#if SKIFF_TURING
  // The host launches no kernel that multiplies floats in this way.
  if constexpr (sizeof(T) != 2) __trap();
#pragma unroll
  for (int unit = 0; unit < 2; ++unit) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
        "{%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * unit]), "r"(a[2 * unit + 1]), "r"(unit == 0 ? b0 : b1));
  }
#else
#define SKIFF_MMA(kind)                                                                           \
  asm("mma.sync.aligned." kind " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (sizeof(T) == 2) {
    SKIFF_MMA("m16n8k16.row.col.f32.f16.f16.f32");
  } else {
    SKIFF_MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
  }
#undef SKIFF_MMA
#endif
}

// Does the same on int8, whose sums are exact.
template <typename T>
__device__ void Mma(int* sums, const Fragment& a, uint32_t b0, uint32_t b1) {
  static_assert(std::is_same_v<T, int8_t>);
#if SKIFF_TURING
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+r"(sums[i % 2 * 2]), "+r"(sums[i % 2 * 2 + 1])
        : "r"(a[i]), "r"(i < 2 ? b0 : b1));
  }
#else
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#endif
}

// Does the same in 3xTF32, on floats that SplitTf32 has split.
__device__ inline void Mma(float* sums, const Fragment& a_high, const Fragment& a_low,
                           const uint32_t* b_high, const uint32_t* b_low) {
  float part[4] = {};
  Mma<float>(part, a_low, b_high[0], b_high[1]);
  Mma<float>(part, a_high, b_low[0], b_low[1]);
  Mma<float>(part, a_high, b_high[0], b_high[1]);
#pragma unroll
  for (int i = 0; i < 4; ++i) sums[i] += part[i];
}

#if SKIFF_HOPPER

// Hopper's wgmma multiplies 64 rows at once, for a group of four warps, straight from shared
// memory. Each warp's sums lie as they would after a row of calls to Mma.

// Returns wgmma's descriptor of a tile whose rows are 128 swizzled bytes.
__device__ inline uint64_t DescribeTile(uint32_t address) {
  return (address & 0x3ffff) >> 4 | uint64_t{1} << 16 | uint64_t{64} << 32 | uint64_t{1} << 62;
}

// Does the same for rows of 64 bytes.
__device__ inline uint64_t DescribeNarrowTile(uint32_t address) {
  return (address & 0x3ffff) >> 4 | uint64_t{1} << 16 | uint64_t{32} << 32 | uint64_t{2} << 62;
}

// Does the same for rows that are not swizzled, and start one unit apart. A row's second unit lies
// `second` units after its first.
__device__ inline uint64_t DescribeUnits(uint32_t address, uint32_t second) {
  return (address & 0x3ffff) >> 4 | second << 16 | uint64_t{8} << 32;
}

__device__ inline void WgmmaFence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void WgmmaCommit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
// Keeps the compiler from moving a use of the sums across this point.
template <typename Sum, int kCount>
__device__ void Pin(Sum (&sums)[kCount]) {
#pragma unroll
  for (Sum& sum : sums) {
    if constexpr (std::is_same_v<Sum, int>) {
      asm volatile("" : "+r"(sum)::"memory");
    } else {
      asm volatile("" : "+f"(sum)::"memory");
    }
  }
}
template <int kPending, typename... Sums>
__device__ void WgmmaWait(Sums&... sums) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
  if constexpr (kPending == 0) (Pin(sums), ...);
}

#define SKIFF_SUMS4(c, i) c(d[i]), c(d[i + 1]), c(d[i + 2]), c(d[i + 3])
#define SKIFF_SUMS16(c, i) \
  SKIFF_SUMS4(c, i), SKIFF_SUMS4(c, i + 4), SKIFF_SUMS4(c, i + 8), SKIFF_SUMS4(c, i + 12)
#define SKIFF_SUMS32(c, i) SKIFF_SUMS16(c, i), SKIFF_SUMS16(c, i + 16)
#define SKIFF_SUMS64(c, i) SKIFF_SUMS32(c, i), SKIFF_SUMS32(c, i + 32)
#define SKIFF_LIST16 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define SKIFF_LIST32 SKIFF_LIST16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define SKIFF_LIST64                                                 \
  SKIFF_LIST32                                                       \
  ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47" \
  ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define SKIFF_WGMMA "wgmma.mma_async.sync.aligned."

// These compute d += a * b, on halves if the sums are floats, and on int8 if they are integers.
#define SKIFF_DEFINE_WGMMA(count, columns, descriptors)                                            \
  __device__ inline void Wgmma(float(&d)[count], uint64_t a, uint64_t b) {                         \
    asm volatile(SKIFF_WGMMA "m64n" #columns "k16.f32.f16.f16 {" SKIFF_LIST##count                 \
                 "}, " descriptors ", 1, 1, 1, 0, 0;"                                              \
                 : SKIFF_SUMS##count("+f", 0)                                                      \
                 : "l"(a), "l"(b));                                                                \
  }                                                                                                \
  __device__ inline void Wgmma(int(&d)[count], uint64_t a, uint64_t b) {                           \
    asm volatile(SKIFF_WGMMA "m64n" #columns "k32.s32.s8.s8 {" SKIFF_LIST##count "}, " descriptors \
                                                                                 ", 1;"            \
                 : SKIFF_SUMS##count("+r", 0)                                                      \
                 : "l"(a), "l"(b));                                                                \
  }
SKIFF_DEFINE_WGMMA(16, 32, "%16, %17")
SKIFF_DEFINE_WGMMA(32, 64, "%32, %33")
SKIFF_DEFINE_WGMMA(64, 128, "%64, %65")

// This computes d += a * b on halves, with `a` in registers.
__device__ inline void Wgmma(float (&d)[32], const Fragment& a, uint64_t b) {
  asm volatile(SKIFF_WGMMA "m64n64k16.f32.f16.f16 {" SKIFF_LIST32
                           "}, {%32, %33, %34, %35}, %36, 1, 1, 1, 0;"
               : SKIFF_SUMS32("+f", 0)
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));
}

// These compute d = a * b on TF32, with `a` in registers, and add the old d if kAdd is set.
template <int kAdd>
__device__ void Wgmma(float (&d)[16], const Fragment& a, uint64_t b) {
  asm volatile(SKIFF_WGMMA "m64n32k8.f32.tf32.tf32 {" SKIFF_LIST16
                           "}, {%16, %17, %18, %19}, %20, %21, 1, 1;"
               : SKIFF_SUMS16("+f", 0)
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(kAdd));
}
template <int kAdd>
__device__ void Wgmma(float (&d)[32], const Fragment& a, uint64_t b) {
  asm volatile(SKIFF_WGMMA "m64n64k8.f32.tf32.tf32 {" SKIFF_LIST32
                           "}, {%32, %33, %34, %35}, %36, %37, 1, 1;"
               : SKIFF_SUMS32("+f", 0)
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(kAdd));
}

#undef SKIFF_SUMS4
#undef SKIFF_SUMS16
#undef SKIFF_SUMS32
#undef SKIFF_SUMS64
#undef SKIFF_DEFINE_WGMMA
#undef SKIFF_LIST16
#undef SKIFF_LIST32
#undef SKIFF_LIST64
#undef SKIFF_WGMMA

#endif

}  // namespace skiff::cuda
