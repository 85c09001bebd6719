// The loop that brings rows to a standard length, for all the kernels that take ScaleArgs. In each,
// element(part, at) gives the vectors of a row.
#pragma once

#include "backends/cpu/kernels/simd.h"

namespace skiff::cpu::kernels::SKIFF_ISA {

// A row that is shorter counts as zeros: the gain that scales it would overflow.
inline constexpr float kShortest = 1e-31F;
// The sums of a longer row could overflow before its columns' scales bring them down again.
inline constexpr float kLongest = 1e30F;
// This many rows stay in the L1 cache between being measured and being scaled.
inline constexpr int64_t kBatch = 8;

// Counts the elements that are at least `least` in size, but may stop at `enough`.
template <typename Element>
HWY_INLINE int32_t CountLarge(int64_t count, float least, int32_t enough, Element element) {
  // Most rows have enough in their first few vectors, so this loop is short and predictable.
  constexpr int64_t kStretch = 4 * kMaxLanes;
  int32_t found = 0;
  for (int64_t first = 0; first < count && found < enough; first += kStretch) {
    ForEachVector(Least(kStretch, count - first), [&](const auto& part, int64_t at) SKIFF_INLINE {
      found += static_cast<int32_t>(
          hn::CountTrue(kFloats, hn::Abs(element(part, first + at)) >= Splat(least)));
    });
  }
  return found;
}

// Calls write(row, scaled) for each row, where scaled(part, at) gives its vectors times `unit` and
// divided by scale_of(the row's length).
template <typename LengthOf, typename ScaleOf, typename Writer>
HWY_INLINE void ScaleRows(const ScaleArgs args, LengthOf length_of, ScaleOf scale_of, float unit,
                          Writer write) {
  const MoveArgs& move = args.move;
  const auto elements_of = [&](int64_t row) SKIFF_INLINE {
    return
        [in = move.in + row * move.in_pitch, factors = args.factors](const auto& part, int64_t at)
            SKIFF_INLINE { return part.Load(in + at) * Load(factors + at); };
  };
  for (int64_t first = 0; first < move.rows; first += kBatch) {
    const int64_t count = Least(kBatch, move.rows - first);
    float lengths[kBatch];
    float gains[kBatch];
    for (int64_t i = 0; i < count; ++i) {
      lengths[i] = length_of(move.columns, elements_of(first + i));
      const float scale = lengths[i] < kShortest ? 0 : scale_of(lengths[i]);
      gains[i] = scale == 0 ? 0 : unit / scale;
      args.scales[first + i] = scale;
    }
    for (int64_t i = 0; i < count; ++i) {
      const auto element = elements_of(first + i);
      const Vector gain = Splat(gains[i]);
      write(first + i,
            [&](const auto& part, int64_t at) SKIFF_INLINE { return element(part, at) * gain; });
      args.large_counts[first + i] =
          lengths[i] < kShortest ? args.enough
          : lengths[i] < kLongest
              ? CountLarge(move.columns, lengths[i] * args.large, args.enough, element)
              : -1;
    }
  }
}

}  // namespace skiff::cpu::kernels::SKIFF_ISA
