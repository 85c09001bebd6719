// Turns rows into the 8-bit digits that AMX multiplies (Table::two_digits), and weights back from
// them. This file is compiled only for AVX-512.
//
// Of the 64 depths of a step, word 4 * i + v holds the four from 16 * v + 4 * i.
#include "backends/cpu/kernels/scale_rows.h"

namespace skiff::cpu::kernels::SKIFF_ISA {
namespace {

using Integers = hn::Vec<Words>;

// What a unit of the leading digit is worth in the last one.
template <int Digits>
constexpr float kUnit = 1 << 8 * (Digits - 1);
// A remainder counts this many bits of a float's last place. With three digits it is exact.
template <int Digits>
constexpr int kRemainderShift = Digits == 3 ? 0 : 12;

// The remainder is the distance from this to the true weight, in units of the last place.
template <int Digits>
HWY_INLINE Integers BitsOf(Integers number, Vector scale) {
  return hn::BitCast(kWords, hn::ConvertTo(kFloats, number) * (scale * Splat(1 / kUnit<Digits>)));
}

struct Largest {
  template <typename Element>
  HWY_INLINE float operator()(int64_t count, Element element) const {
    // As integers, NaN is above all numbers.
    Integers most = hn::Zero(kWords);
    ForEachVector(count, [&](const auto& part, int64_t at) SKIFF_INLINE {
      most = hn::Max(most, hn::BitCast(kWords, hn::Abs(element(part, at))));
    });
    return hn::GetLane(hn::BitCast(kFloats, hn::MaxOfLanes(kWords, most)));
  }
};

// Stores a tile's row for each digit of 64 numbers.
template <int Digits>
HWY_INLINE void StoreDigits(const Integers (&numbers)[4], float* out) {
  // Adding half of each lower digit's range, and taking it off again, makes all digits signed.
  constexpr int32_t kHalves = Digits == 3 ? 0x8080 : 0x80;
  const Integers by_place{_mm512_set4_epi32(0x0f0b0703, 0x0e0a0602, 0x0d090501, 0x0c080400)};
  Integers bytes[4];
  SKIFF_UNROLL for (int v = 0; v < 4; ++v) bytes[v] =
      hn::TableLookupBytes(numbers[v] + hn::Set(kWords, kHalves), by_place);
  const hn::Repartition<int64_t, Words> pairs;
  const auto lower = [&](int v) SKIFF_INLINE {
    return hn::BitCast(pairs, hn::InterleaveLower(kWords, bytes[v], bytes[v + 1]));
  };
  const auto upper = [&](int v) SKIFF_INLINE {
    return hn::BitCast(pairs, hn::InterleaveUpper(kWords, bytes[v], bytes[v + 1]));
  };
  const hn::Vec<decltype(pairs)> places[] = {hn::InterleaveLower(pairs, lower(0), lower(2)),
                                             hn::InterleaveUpper(pairs, lower(0), lower(2)),
                                             hn::InterleaveLower(pairs, upper(0), upper(2))};
  SKIFF_UNROLL for (int digit = 0; digit < Digits; ++digit) {
    const auto sign = hn::Set(Unsigned(), digit == 0 ? 0 : 0x80808080);
    Store(hn::BitCast(kFloats, hn::BitCast(Unsigned(), places[Digits - 1 - digit]) ^ sign),
          out + digit * kTileSide);
  }
}

HWY_INLINE Integers Nearest(Vector x) { return Integers{_mm512_maskz_cvtps_epi32(0xffff, x.raw)}; }

// Returns how many remainders do not fit.
template <int Digits, typename Scaled>
HWY_INLINE int64_t StoreRemainders(const ScaleArgs& args, int64_t row, Scaled scaled) {
  constexpr int kShift = kRemainderShift<Digits>;
  const hn::Rebind<int16_t, Words> narrow;
  const float* in = args.move.in + row * args.move.in_pitch;
  auto* out = reinterpret_cast<int16_t*>(args.remainders + row * args.move.out_pitch);
  int64_t misfits = 0;
  ForEachVector(args.move.columns, [&](const auto& part, int64_t at) SKIFF_INLINE {
    // Adding zero turns -0 into 0.
    const Vector exact = hn::MulAdd(part.Load(in + at), Load(args.factors + at), Zeros());
    const Integers bits = BitsOf<Digits>(Nearest(scaled(part, at)), Splat(args.scales[row]));
    const Integers distance = hn::ShiftRight<kShift>(hn::BitCast(kWords, exact) - bits +
                                                     hn::Set(kWords, 1 << kShift >> 1));
    const auto is_far =
        hn::Or(distance > hn::Set(kWords, INT16_MAX), distance < hn::Set(kWords, -INT16_MAX));
    misfits += static_cast<int64_t>(hn::CountTrue(kWords, is_far));
    hn::StoreU(
        hn::DemoteTo(narrow, hn::IfThenElse(is_far, hn::Set(kWords, kNoRemainder), distance)),
        narrow, out + at);
  });
  return misfits;
}

template <int Digits>
void ScaleToDigits(const ScaleArgs& shared) {
  constexpr int64_t kStep = 4 * kLanes;
  const ScaleArgs args = shared;
  const int64_t count = args.move.columns;
  ScaleRows(
      args, Largest{}, [](float largest) SKIFF_INLINE { return largest * (1.0F / 127); },
      kUnit<Digits>,
      [&](int64_t row, auto scaled) SKIFF_INLINE {
        float* out = args.move.out + row * args.move.out_pitch;
        Integers numbers[4];
        int64_t at = 0;
        for (; at + kStep <= count; at += kStep, out += Digits * kTileSide) {
          SKIFF_UNROLL for (int v = 0; v < 4; ++v) numbers[v] =
              Nearest(scaled(Whole{}, at + v * kLanes));
          StoreDigits<Digits>(numbers, out);
        }
        if (at < count) {
          SKIFF_UNROLL for (int v = 0; v < 4; ++v, at += kLanes) {
            numbers[v] = at + kLanes <= count ? Nearest(scaled(Whole{}, at))
                         : at < count         ? Nearest(scaled(Partial(count - at), at))
                                              : hn::Zero(kWords);
          }
          StoreDigits<Digits>(numbers, out);
        }
        if (args.remainders != nullptr)
          args.offsets[row] = static_cast<float>(StoreRemainders<Digits>(args, row, scaled));
      });
}

template <int Digits>
void Unpack(const UnpackArgs& shared) {
  const UnpackArgs args = shared;
  const auto words_at = [](const float* at) SKIFF_INLINE { return hn::BitCast(kWords, Load(at)); };
  float* out = args.out;
  for (int64_t k = args.first; k < args.first + args.count; ++k) {
    const float* digits =
        args.panel + k / 64 * Digits * kTileWords + (k % 16 / 4 * 4 + k / 16 % 4) * kTileSide;
    for (int64_t at = 0; at < args.width; at += kLanes, out += kLanes) {
      Integers number = hn::Zero(kWords);
      SKIFF_UNROLL for (int digit = 0; digit < Digits; ++digit) {
        const Integers four = words_at(digits + digit * kTileWords);
        number = hn::ShiftLeft<8>(number) +
                 hn::ShiftRight<24>(hn::ShiftLeftSame(four, static_cast<int>(24 - k % 4 * 8)));
      }
      const Integers two = words_at(args.remainders + k / 2 * args.width + at);
      const Integers remainder = hn::ShiftRight<16>(k % 2 == 0 ? hn::ShiftLeft<16>(two) : two);
      const Integers bits = BitsOf<Digits>(number, Load(args.scales + at)) +
                            hn::ShiftLeft<kRemainderShift<Digits>>(remainder);
      Store(hn::BitCast(kFloats, bits) * Splat(args.factors[k]), out);
      digits += args.iterations * Digits * kTileWords;
    }
  }
}

}  // namespace

void AddDigits(Table& table) {
  table.two_digits.scale = ScaleToDigits<2>;
  table.two_digits.unpack = Unpack<2>;
  table.three_digits.scale = ScaleToDigits<3>;
  table.three_digits.unpack = Unpack<3>;
}

}  // namespace skiff::cpu::kernels::SKIFF_ISA
