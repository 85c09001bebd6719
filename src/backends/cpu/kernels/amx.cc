// The AMX microkernel. Four tiles hold 32 by 32 sums. While they multiply, vector code applies the
// epilogue to the sums before them. This file is compiled only for AVX-512.
#include "backends/cpu/kernels/amx.h"

#include "backends/cpu/kernels/simd.h"

namespace skiff::cpu::kernels::SKIFF_ISA {
namespace {

using amx::kStepDepth;
using amx::kTileSide;
using amx::kTileWords;
using Bits = hn::Vec<Unsigned>;
static_assert(kLanes == kTileSide);

// Tiles 0 to 3 are the sums, 4 and 5 the left operand, and 6 and 7 the right.
constexpr int kLeft = 4;
constexpr int kRight = 6;

HWY_INLINE Bits HighHalves(Bits words) { return words & hn::Set(Unsigned(), 0xffff0000); }
HWY_INLINE Vector UpperBf16(Bits words) { return hn::BitCast(kFloats, HighHalves(words)); }
HWY_INLINE Vector LowerBf16(Bits words) { return hn::BitCast(kFloats, hn::ShiftLeft<16>(words)); }
HWY_INLINE Bits LoadBits(const float* from) { return hn::BitCast(Unsigned(), Load(from)); }

// The instructions are written in assembly, which needs no compiler flag.
struct HardwareTiles {
  // Another library may have used this thread's tiles, so each call checks their shapes.
  HWY_INLINE HardwareTiles() {
    struct alignas(64) Config {
      uint8_t palette[16];
      uint16_t row_bytes[16];
      uint8_t rows[16];
    };
    static constexpr Config kWanted = {
        {1}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
    Config current;
    asm volatile("sttilecfg %0" : "=m"(current));
    if (__builtin_memcmp(&current, &kWanted, sizeof(Config)) != 0)
      asm volatile("ldtilecfg %0" : : "m"(kWanted));
  }

  template <int Tile>
  HWY_INLINE void Zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(Tile));
  }
  template <int Tile>
  HWY_INLINE void Read(const float* from) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(int64_t{64}), "i"(Tile));
  }
  template <int Tile>
  HWY_INLINE void Write(float* to) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)"
                 :
                 : "r"(to), "r"(int64_t{64}), "i"(Tile)
                 : "memory");
  }
  template <int Sums, int Left, int Right>
  HWY_INLINE void Multiply() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Left), "i"(Right));
  }
};

struct EmulatedTiles {
  template <int Tile>
  void Zero() {
    __builtin_memset(tiles[Tile], 0, sizeof(tiles[Tile]));
  }
  template <int Tile>
  void Read(const float* from) {
    __builtin_memcpy(tiles[Tile], from, sizeof(tiles[Tile]));
  }
  template <int Tile>
  void Write(float* to) {
    __builtin_memcpy(to, tiles[Tile], sizeof(tiles[Tile]));
  }
  template <int Sums, int Left, int Right>
  HWY_NOINLINE void Multiply() {
    for (int64_t at = 0; at < kTileWords; at += kTileSide) {
      Vector lower = Zeros();
      Vector upper = Zeros();
      for (int64_t k = 0; k < kTileSide; ++k) {
        const Bits a = hn::BitCast(Unsigned(), Splat(tiles[Left][at + k]));
        const Bits b = LoadBits(tiles[Right] + k * kTileSide);
        lower = hn::MulAdd(LowerBf16(a), LowerBf16(b), lower);
        upper = hn::MulAdd(UpperBf16(a), UpperBf16(b), upper);
      }
      Store(Load(tiles[Sums] + at) + (lower + upper), tiles[Sums] + at);
    }
  }

  float tiles[8][kTileWords];
};

template <int Parts>
void Split(const MoveArgs& shared, int32_t* marks) {
  const MoveArgs args = shared;
  const int64_t steps = (args.columns + kStepDepth - 1) / kStepDepth;
  const int64_t rest = args.columns % kStepDepth;
  // The upper half of the result is x, rounded to the nearest bf16.
  const auto rounded = [](Vector x) SKIFF_INLINE {
    return hn::BitCast(Unsigned(), x) + hn::Set(Unsigned(), 0x8000);
  };
  for (int64_t row = 0; row < args.rows; ++row) {
    const float* in = args.in + row * args.in_pitch;
    float* out =
        args.out + row / kTileSide * steps * Parts * kTileWords + row % kTileSide * kTileSide;
    Vector lows = Zeros();
    const auto store = [&](Vector first, Vector second) SKIFF_INLINE {
      Store(hn::BitCast(kFloats, hn::ShiftRight<16>(rounded(first)) | HighHalves(rounded(second))),
            out);
      out += kTileWords;
    };
    const auto split = [&](Vector first, Vector second) SKIFF_INLINE {
      store(first, second);
      SKIFF_UNROLL for (int part = 1; part < Parts; ++part) {
        first -= UpperBf16(rounded(first));
        second -= UpperBf16(rounded(second));
        store(first, second);
      }
      lows += first + second;
    };
    for (const float* end = in + args.columns - rest; in != end; in += kStepDepth)
      split(Load(in), Load(in + kLanes));
    if (rest > 0) {
      split(Partial(Least(rest, kLanes)).Load(in),
            rest > kLanes ? Partial(rest - kLanes).Load(in + kLanes) : Zeros());
    }
    marks[row] = hn::AllTrue(kFloats, hn::IsFinite(lows)) ? 0 : -1;
  }
}

// The sums of up to 32 rows, which wait for their epilogue. That takes kGroup rows at a time.
class PendingSums {
 public:
  static constexpr int kGroup = 8;

  float* Tile(int row_tile, int vector) { return sums_[vector] + row_tile * kTileWords; }
  // `top` is the row of the result at which the tiles start. It may be negative.
  void Start(int64_t top, int64_t rows) {
    top_ = top;
    next_ = top < 0 ? 0 : top;
    end_ = Least(rows, top + 2 * kTileSide);
  }
  bool IsEmpty() const { return next_ >= end_; }

  HWY_NOINLINE void FinishGroup(const GemmArgs& args) {
    const int64_t count = Least(kGroup, end_ - next_);
    ForEachVector(args.columns, [&](const auto& part, int64_t column) SKIFF_INLINE {
      const float* from = sums_[column / kLanes] + (next_ - top_) * kTileSide;
      const Vector bias = args.bias != nullptr ? Load(args.bias + column) : Zeros();
      Vector sums[kGroup];
      SKIFF_UNROLL for (int i = 0; i < kGroup; ++i) sums[i] = Load(from + i * kTileSide) + bias;
      const float* out = args.out.data + next_ * args.out.pitch + column;
      if (args.accumulate) {
        SKIFF_UNROLL for (int i = 0; i < kGroup; ++i) {
          if (i < count) sums[i] += part.Load(out + i * args.out.pitch);
        }
      }
      if (args.gain != nullptr) {
        SKIFF_UNROLL for (Vector& sum : sums) sum *= part.Load(args.gain + column);
      }
      StoreCells(args.out, next_, count, column, part, sums);
      if (!args.is_target_cold || end_ == args.rows) return;
      const RegisterEpilogue& epilogue = args.out.epilogue;
      for (int64_t i = 2 * kTileSide; i < 2 * kTileSide + kGroup; ++i) {
        __builtin_prefetch(out + i * args.out.pitch);
        if (epilogue.residual != nullptr)
          __builtin_prefetch(epilogue.residual + (next_ + i) * epilogue.residual_pitch + column);
      }
    });
    next_ += kGroup;
  }
  void FinishAll(const GemmArgs& args) {
    while (!IsEmpty()) FinishGroup(args);
  }

 private:
  // A last group may read beyond the rows that it stores.
  alignas(64) float sums_[2][2 * kTileWords + kGroup * kTileSide];
  int64_t top_ = 0;
  int64_t next_ = 0;
  int64_t end_ = 0;
};

// Multiplies RowTiles by Vectors tiles over the whole depth, and calls between() after each step.
template <int Parts, int RowTiles, int Vectors, typename Tiles, typename Between>
HWY_INLINE void Accumulate(Tiles& tiles, const float* a, const float* b, int64_t steps,
                           Between between) {
  const int64_t lower = steps * Parts * kTileWords;
  const auto read_left = [&](int part) SKIFF_INLINE {
    tiles.template Read<kLeft>(a + part * kTileWords);
    if (RowTiles == 2) tiles.template Read<kLeft + 1>(a + lower + part * kTileWords);
  };
  const auto read_right = [&](int part) SKIFF_INLINE {
    tiles.template Read<kRight>(b + part * Vectors * kTileWords);
    if (Vectors == 2) tiles.template Read<kRight + 1>(b + (part * Vectors + 1) * kTileWords);
  };
  const auto multiply = [&]() SKIFF_INLINE {
    tiles.template Multiply<0, kLeft, kRight>();
    if (Vectors == 2) tiles.template Multiply<1, kLeft, kRight + 1>();
    if (RowTiles == 2) tiles.template Multiply<2, kLeft + 1, kRight>();
    if (RowTiles == 2 && Vectors == 2) tiles.template Multiply<3, kLeft + 1, kRight + 1>();
  };
  tiles.template Zero<0>();
  tiles.template Zero<1>();
  tiles.template Zero<2>();
  tiles.template Zero<3>();
  for (int64_t step = 0; step < steps;
       ++step, a += Parts * kTileWords, b += Parts * Vectors * kTileWords) {
    // Each product keeps one operand of the one before it.
    read_left(0);
    SKIFF_UNROLL for (int part = Parts - 1; part >= 0; --part) {
      read_right(part);
      multiply();
    }
    SKIFF_UNROLL for (int part = Parts - 1; part > 0; --part) {
      read_left(part);
      multiply();
    }
    if constexpr (Parts == 3) {
      read_right(1);
      multiply();
    }
    between();
  }
}

template <typename Tiles, int Parts, int Vectors>
void Panel(const GemmArgs& args) {
  constexpr int64_t kLine = 64;
  Tiles tiles;
  PendingSums pending;
  const int64_t skipped = args.a_pitch % kTileSide;
  const int64_t tile_floats = args.depth * Parts * kTileWords;
  const float* a = static_cast<const float*>(args.a) + args.a_pitch / kTileSide * tile_floats;
  const float* b = static_cast<const float*>(args.b);
  const int64_t steps = (skipped + args.rows + 2 * kTileSide - 1) / (2 * kTileSide) * args.depth;
  const int64_t lines = (args.upcoming_bytes / kLine + steps - 1) / steps;
  const char* upcoming = static_cast<const char*>(args.upcoming);
  const auto between = [&]() SKIFF_INLINE {
    for (int64_t i = 0; i < lines; ++i, upcoming += kLine) __builtin_prefetch(upcoming, 0, 2);
    if (!pending.IsEmpty()) pending.FinishGroup(args);
  };
  for (int64_t top = -skipped; top < args.rows; top += 2 * kTileSide, a += 2 * tile_floats) {
    const bool is_tall = args.rows - top > kTileSide;
    if (is_tall)
      Accumulate<Parts, 2, Vectors>(tiles, a, b, args.depth, between);
    else
      Accumulate<Parts, 1, Vectors>(tiles, a, b, args.depth, between);
    pending.FinishAll(args);
    tiles.template Write<0>(pending.Tile(0, 0));
    if (Vectors == 2) tiles.template Write<1>(pending.Tile(0, 1));
    if (is_tall) tiles.template Write<2>(pending.Tile(1, 0));
    if (is_tall && Vectors == 2) tiles.template Write<3>(pending.Tile(1, 1));
    pending.Start(top, args.rows);
  }
  pending.FinishAll(args);
}

template <typename Tiles, int Parts>
void Gemm(const GemmArgs& args) {
  args.columns > kLanes ? Panel<Tiles, Parts, 2>(args) : Panel<Tiles, Parts, 1>(args);
}

template <int Parts>
void Unpack(const UnpackArgs& args) {
  const int64_t part_floats = args.width * kTileSide;
  float* out = args.out;
  for (int64_t k = args.first; k < args.first + args.count; ++k) {
    const float* row =
        args.panel + k / kStepDepth * Parts * part_floats + k % kTileSide * kTileSide;
    const auto part_at = [&](int64_t at) SKIFF_INLINE {
      return k % kStepDepth < kTileSide ? LowerBf16(LoadBits(row + at))
                                        : UpperBf16(LoadBits(row + at));
    };
    for (int64_t at = 0; at < part_floats; at += kTileWords, out += kLanes) {
      Vector weight = Zeros();
      for (int part = Parts - 1; part >= 0; --part) weight += part_at(part * part_floats + at);
      Store(weight, out);
    }
  }
}

template <int Parts>
amx::Table TableOf(bool is_emulated) {
  return {Split<Parts>, is_emulated ? Gemm<EmulatedTiles, Parts> : Gemm<HardwareTiles, Parts>,
          Unpack<Parts>};
}

}  // namespace

amx::Table MakeAmxTable(int parts, bool is_emulated) {
  return parts == 3 ? TableOf<3>(is_emulated) : TableOf<2>(is_emulated);
}

}  // namespace skiff::cpu::kernels::SKIFF_ISA
