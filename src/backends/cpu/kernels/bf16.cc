// Rounds the operands of the bf16 GEMMs. A word holds two neighbouring depths. This file is
// compiled only for AVX-512 and NEON.
#include "backends/cpu/kernels/simd.h"

namespace skiff::cpu::kernels::SKIFF_ISA {
namespace {

// Returns the elements of `first` and then those of `second`, rounded to the nearest bf16.
HWY_INLINE Vector Rounded(Vector first, Vector second) {
  Vector both;
#if HWY_ARCH_ARM_A64
  asm(".arch armv8.2-a+bf16\n bfcvtn %0.4h, %1.4s\n bfcvtn2 %0.8h, %2.4s"
      : "=&w"(both.raw)
      : "w"(first.raw), "w"(second.raw));
#else
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both.raw) : "v"(first.raw), "v"(second.raw));
#endif
  return both;
}

#if SKIFF_HAS_AMX
// Rounds the cells of a colour image, eight at a time.
void RoundColours(const MoveArgs& args) {
  const auto four_cells = [&](int64_t first) SKIFF_INLINE {
    const int64_t count = Least(4, args.rows - first);
    if (count <= 0) return Zeros();
    return Vector{_mm512_maskz_expand_ps(0x7777, Partial(3 * count).Load(args.in + 3 * first).raw)};
  };
  for (int64_t row = 0; row < args.rows; row += 8)
    Store(Rounded(four_cells(row), four_cells(row + 4)), args.out + 2 * row);
}
#endif

void RoundRows(const MoveArgs& shared) {
  const MoveArgs args = shared;
#if SKIFF_HAS_AMX
  if (args.columns == 3 && args.in_pitch == 3 && args.out_pitch == 2) return RoundColours(args);
#endif
  const int64_t rest = args.columns % (2 * kLanes);
  const Partial last(rest % kLanes);
  for (int64_t row = 0; row < args.rows; ++row) {
    const float* in = args.in + row * args.in_pitch;
    float* out = args.out + row * args.out_pitch;
    for (const float* end = in + args.columns - rest; in != end; in += 2 * kLanes, out += kLanes)
      Store(Rounded(Load(in), Load(in + kLanes)), out);
    if (rest >= kLanes)
      Store(Rounded(Load(in), rest > kLanes ? last.Load(in + kLanes) : Zeros()), out);
    else if (rest > 0)
      Store(Rounded(last.Load(in), Zeros()), out);
  }
}

void RoundRowPairs(const MoveArgs& shared) {
  const MoveArgs args = shared;
  const hn::Repartition<uint16_t, Floats> halves;
  uint16_t order[2 * kLanes];
  for (int i = 0; i < 2 * kLanes; ++i) order[i] = static_cast<uint16_t>(i / 2 + i % 2 * kLanes);
  const auto indices = hn::LoadU(halves, order);
  for (int64_t row = 0; row < args.rows; row += 2) {
    const float* in = args.in + row * args.in_pitch;
    ForEachVector(args.columns, [&](const auto& part, int64_t at) SKIFF_INLINE {
      const Vector next = row + 1 < args.rows ? part.Load(in + args.in_pitch + at) : Zeros();
      auto both = hn::BitCast(halves, Rounded(part.Load(in + at), next));
#if HWY_ARCH_ARM_A64
      both = hn::TableLookupBytes(both, indices * hn::Set(halves, 0x202) + hn::Set(halves, 0x100));
#else
      both.raw = _mm512_permutexvar_epi16(indices.raw, both.raw);
#endif
      Store(hn::BitCast(kFloats, both), args.out + row / 2 * args.out_pitch + at);
    });
  }
}

}  // namespace

void AddBf16(Table& table) {
  table.round_to_bf16 = RoundRows;
  table.round_row_pairs = RoundRowPairs;
}

}  // namespace skiff::cpu::kernels::SKIFF_ISA
