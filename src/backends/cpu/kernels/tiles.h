// AMX's eight tile registers, in hardware and in software. A tile has up to 16 rows of 16 words.
// The instructions are written in assembly, which needs no compiler flag.
#pragma once

#include "backends/cpu/kernels/multiply_add.h"
#include "backends/cpu/kernels/simd.h"

namespace skiff::cpu::kernels::SKIFF_ISA {

// The shapes of the tiles, for each number of words in a step.
struct alignas(64) TileShape {
  uint8_t palette[16];
  uint16_t row_bytes[16];
  uint8_t rows[16];
};
struct TileShapes {
  constexpr TileShapes() {
    for (uint8_t words = 1; words <= kTileSide; ++words) {
      const auto bytes = static_cast<uint16_t>(4 * words);
      of[words - 1] = {
          {1}, {64, 64, 64, 64, bytes, bytes, 64, 64}, {16, 16, 16, 16, 16, 16, words, words}};
    }
  }
  TileShape of[kTileSide] = {};
};

// In both kinds, tiles 4 and 5 have only `step_words` words in a row, and tiles 6 and 7 only that
// many rows.
class HardwareTiles {
 public:
  // Another library may have used this thread's tiles, so each call checks their shapes.
  HWY_INLINE explicit HardwareTiles(int64_t step_words) {
    static constexpr TileShapes kShapes;
    const TileShape& wanted = kShapes.of[step_words - 1];
    TileShape current;
    asm volatile("sttilecfg %0" : "=m"(current));
    const auto words = [](const TileShape& config) SKIFF_INLINE {
      return hn::Load(kWords, reinterpret_cast<const int32_t*>(&config));
    };
    if (!hn::AllTrue(kWords, words(current) == words(wanted)))
      asm volatile("ldtilecfg %0" : : "m"(wanted));
  }

  template <int Tile>
  HWY_INLINE void Zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(Tile));
  }
  // A streamed tile is the first to leave the L1 cache.
  template <int Tile, bool IsStreamed = false>
  HWY_INLINE void Read(const float* from, int64_t pitch = kTileSide) {
    if constexpr (IsStreamed)
      asm volatile("tileloaddt1 (%0,%1,4), %%tmm%c2" : : "r"(from), "r"(pitch), "i"(Tile));
    else
      asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(from), "r"(pitch), "i"(Tile));
  }
  template <int Tile>
  HWY_INLINE void Write(float* to, int64_t pitch = kTileSide) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,4)" : : "r"(to), "r"(pitch), "i"(Tile) : "memory");
  }
  template <int Sums, int Left, int Right>
  HWY_INLINE void MultiplyBf16() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Left), "i"(Right));
  }
  template <int Sums, int Left, int Right>
  HWY_INLINE void MultiplyInt8() {
    asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Left), "i"(Right));
  }
  // Here the left operand is unsigned.
  template <int Sums, int Left, int Right>
  HWY_INLINE void MultiplyUnsigned() {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Left), "i"(Right));
  }
};

// These are slow, and serve to test all else on a CPU without AMX.
class EmulatedTiles {
 public:
  explicit EmulatedTiles(int64_t step_words) : step_words_(step_words) {}

  template <int Tile>
  void Zero() {
    __builtin_memset(tiles_[Tile], 0, sizeof(tiles_[Tile]));
  }
  template <int Tile, bool = false>
  HWY_NOINLINE void Read(const float* from, int64_t pitch = kTileSide) {
    const Partial part(Tile == 4 || Tile == 5 ? step_words_ : kTileSide);
    for (int64_t row = 0; row < (Tile < 6 ? kTileSide : step_words_); ++row)
      Store(part.Load(from + row * pitch), tiles_[Tile] + row * kTileSide);
  }
  template <int Tile>
  HWY_NOINLINE void Write(float* to, int64_t pitch = kTileSide) {
    for (int64_t row = 0; row < kTileSide; ++row)
      Store(Load(tiles_[Tile] + row * kTileSide), to + row * pitch);
  }
  template <int Sums, int Left, int Right>
  HWY_NOINLINE void MultiplyBf16() {
    const auto lower = [](Vector x) SKIFF_INLINE {
      return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::BitCast(kWords, x)));
    };
    const auto upper = [](Vector x) SKIFF_INLINE {
      return hn::BitCast(kFloats, hn::BitCast(kWords, x) & hn::Set(kWords, -0x10000));
    };
    Multiply<Sums, Left, Right>([&](Vector a, Vector b, Vector sum) SKIFF_INLINE {
      return hn::MulAdd(upper(a), upper(b), hn::MulAdd(lower(a), lower(b), sum));
    });
  }
  template <int Sums, int Left, int Right>
  HWY_NOINLINE void MultiplyInt8() {
    Multiply<Sums, Left, Right>([](Vector a, Vector b, Vector sum) SKIFF_INLINE {
      const auto odd = [](Vector x) SKIFF_INLINE {
        return _mm512_srai_epi16(hn::BitCast(kWords, x).raw, 8);
      };
      const auto even = [](Vector x) SKIFF_INLINE {
        return _mm512_srai_epi16(_mm512_slli_epi16(hn::BitCast(kWords, x).raw, 8), 8);
      };
      const hn::Vec<Words> products{
          _mm512_add_epi32(_mm512_madd_epi16(even(a), even(b)), _mm512_madd_epi16(odd(a), odd(b)))};
      return hn::BitCast(kFloats, hn::BitCast(kWords, sum) + products);
    });
  }
  template <int Sums, int Left, int Right>
  HWY_NOINLINE void MultiplyUnsigned() {
    Multiply<Sums, Left, Right>([](Vector a, Vector b, Vector sum) SKIFF_INLINE {
      Integers words = hn::BitCast(kWords, sum);
      Int8DotProduct::Add(hn::BitCast(kWords, a), hn::BitCast(kWords, b), words);
      return hn::BitCast(kFloats, words);
    });
  }

 private:
  template <int Sums, int Left, int Right, typename Add>
  HWY_INLINE void Multiply(Add add) {
    Vector sums[kTileSide];
    SKIFF_UNROLL for (int i = 0; i < kTileSide; ++i) sums[i] = Load(tiles_[Sums] + i * kTileSide);
    for (int64_t k = 0; k < step_words_; ++k) {
      const Vector b = Load(tiles_[Right] + k * kTileSide);
      SKIFF_UNROLL for (int i = 0; i < kTileSide; ++i) sums[i] =
          add(Splat(tiles_[Left][i * kTileSide + k]), b, sums[i]);
    }
    SKIFF_UNROLL for (int i = 0; i < kTileSide; ++i) Store(sums[i], tiles_[Sums] + i * kTileSide);
  }

  int64_t step_words_;
  float tiles_[8][kTileWords];
};

}  // namespace skiff::cpu::kernels::SKIFF_ISA
