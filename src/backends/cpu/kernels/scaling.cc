// Kernels that prepare the operands of the paired and int16 GEMMs, by scaling rows to a standard
// length.
#include "backends/cpu/kernels/scale_rows.h"

namespace skiff::cpu::kernels::SKIFF_ISA {
namespace {

// `element(part, at)` gives the row's vectors.
template <typename Element>
HWY_INLINE float SumOfSquares(int64_t count, Element element) {
  Vector even = Zeros();
  Vector odd = Zeros();
  ForEachVector(count, [&](const auto& part, int64_t at) SKIFF_INLINE {
    const Vector x = element(part, at);
    const Vector sum = hn::MulAdd(x, x, even);
    even = odd;
    odd = sum;
  });
  return hn::GetLane(hn::SumOfLanes(kFloats, even + odd));
}

// Returns the Euclidean length, even where the squares would overflow or underflow. It is not
// finite if the row is not.
template <typename Element>
HWY_INLINE float Length(int64_t count, Element element) {
  const float squares = SumOfSquares(count, element);
  if (squares > 0x1p-80F && squares < __builtin_inff()) [[likely]]
    return __builtin_sqrtf(squares);
  const float zoom = squares < 1 ? 0x1p80F : 0x1p-80F;
  return __builtin_sqrtf(
             SumOfSquares(count, [&](const auto& part, int64_t at)
                                     SKIFF_INLINE { return element(part, at) * Splat(zoom); })) /
         zoom;
}

struct EuclideanLength {
  template <typename Element>
  HWY_INLINE float operator()(int64_t count, Element element) const {
    return Length(count, element);
  }
};

template <bool KeepsRemainders>
void RoundToInt16(const ScaleArgs& args) {
  // Rounding lengthens a row by at most half the root of its depth, and 46340 squared fits 32 bits.
  constexpr float kLength = 32767;
  const MoveArgs move = args.move;
  const auto store = [&](hn::Vec<Unsigned> bits, float* rows, int64_t row,
                         int64_t at) SKIFF_INLINE {
    const hn::Rebind<uint16_t, Floats> narrow;
    hn::StoreU(hn::TruncateTo(narrow, bits), narrow,
               reinterpret_cast<uint16_t*>(rows + row * move.out_pitch) + at);
  };
  ScaleRows(
      args, EuclideanLength{}, [](float length) SKIFF_INLINE { return length * (1 / kLength); }, 1,
      [&](int64_t row, auto scaled) SKIFF_INLINE {
        ForEachVector(move.columns, [&](const auto& part, int64_t at) SKIFF_INLINE {
          const Vector exact = scaled(part, at);
          const Vector rounded = exact + Splat(kToInteger);
          store(hn::BitCast(Unsigned(), rounded), move.out, row, at);
          if constexpr (KeepsRemainders) {
            const auto rest = hn::BitCast(Unsigned(), exact - (rounded - Splat(kToInteger)));
            store(hn::ShiftRight<16>(rest + hn::Set(Unsigned(), 0x8000)), args.remainders, row, at);
          }
        });
      });
}

void ScaleToInt16(const ScaleArgs& args) {
  args.remainders != nullptr ? RoundToInt16<true>(args) : RoundToInt16<false>(args);
}

void ScaleToThirds(const ScaleArgs& args) {
  const MoveArgs move = args.move;
  const int64_t third = (move.columns + 2) / 3;
  const auto nearest_power_of_two = [](float length) SKIFF_INLINE {
    constexpr uint32_t kExponentBits = 0x7f800000;
    return __builtin_bit_cast(float, __builtin_bit_cast(uint32_t, length * 1.414F) & kExponentBits);
  };
  ScaleRows(
      args, EuclideanLength{}, nearest_power_of_two, 1, [&](int64_t row, auto scaled) SKIFF_INLINE {
        float* out = move.out + row * kPairedPitch;
        Vector products = Zeros();
        ForEachVector(third, [&](const auto& part, int64_t at) SKIFF_INLINE {
          const Vector first = scaled(part, at);
          const Vector second = scaled(part, third + at);
          products = hn::NegMulAdd(first, second, products);
          Store(first, out + at);
          Store(second, out + kPairedThird + at);
        });
        float* last = out + 2 * kPairedThird;
        Store(Zeros(), last + (third - 1) / kLanes * kLanes);
        ForEachVector(move.columns - 2 * third, [&](const auto& part, int64_t at) SKIFF_INLINE {
          Store(scaled(part, 2 * third + at), last + at);
        });
        args.offsets[row] = hn::GetLane(hn::SumOfLanes(kFloats, products));
      });
}

float LengthOf(const float* elements, int64_t count) {
  return Length(
      count, [&](const auto& part, int64_t at) SKIFF_INLINE { return part.Load(elements + at); });
}

void AddUnitSquares(const MoveArgs& shared) {
  const MoveArgs args = shared;
  for (int64_t row = 0; row < args.rows; ++row) {
    const float* in = args.in + row * args.in_pitch;
    const float length = LengthOf(in, args.columns);
    if (!(length >= kShortest && length < __builtin_inff())) continue;
    const Vector gain = Splat(1 / length);
    ForEachVector(args.columns, [&](const auto& part, int64_t at) SKIFF_INLINE {
      const Vector x = part.Load(in + at) * gain * Splat(kUnitLength);
      part.Store(hn::MulAdd(x, x, part.Load(args.out + at)), args.out + at);
    });
  }
}

void Unpack(const UnpackArgs& shared) {
  const UnpackArgs args = shared;
  float* out = args.out;
  const auto store = [&](int64_t k, auto scaled) SKIFF_INLINE {
    const Vector factor = Splat(args.factors[k]);
    for (int64_t at = 0; at < args.width; at += kLanes, out += kLanes)
      Store(scaled(at) * Load(args.scales + at) * factor, out);
  };
  for (int64_t k = args.first; k < args.first + args.count; ++k) {
    if (args.remainders == nullptr) {
      const int64_t piece = (k >= args.iterations) + (k >= 2 * args.iterations);
      const float* row = args.panel + ((k - piece * args.iterations) * 3 + piece) * args.width;
      store(k, [&](int64_t at) SKIFF_INLINE { return Load(row + at); });
      continue;
    }
    store(k, [&](int64_t at) SKIFF_INLINE {
      const auto half_of = [&](const float* words) SKIFF_INLINE {
        const auto both = hn::BitCast(kWords, Load(words + k / 2 * args.width + at));
        return hn::ShiftRight<16>(k % 2 == 0 ? hn::ShiftLeft<16>(both) : both);
      };
      return hn::ConvertTo(kFloats, half_of(args.panel)) +
             hn::BitCast(kFloats, hn::ShiftLeft<16>(half_of(args.remainders)));
    });
  }
}

}  // namespace

void AddScaling(Table& table) {
  table.scale_int16 = ScaleToInt16;
  table.scale_paired = ScaleToThirds;
  table.add_unit_squares = AddUnitSquares;
  table.length = LengthOf;
  table.unpack = Unpack;
}

}  // namespace skiff::cpu::kernels::SKIFF_ISA
