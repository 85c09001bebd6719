// The AMX microkernels. While the tiles multiply one block of the result, vector code applies the
// epilogue to the block before it. This file is compiled only for AVX-512.
#include "backends/cpu/kernels/functions.h"
#include "backends/cpu/kernels/simd.h"
#include "backends/cpu/kernels/tiles.h"

namespace skiff::cpu::kernels::SKIFF_ISA {
namespace {

static_assert(kLanes == kTileSide);

// Where a step's operands lie. The two tiles of `a` are different rows.
struct Operands {
  const float* a[2];
  int64_t a_pitch;
  const float* b;
  int64_t b_pitch;  // From one vector of columns to the next in digits, and one row in bf16.
};

// A scheme multiplies a block of kRowTiles by kVectors tiles of the result, each of which has kSums
// tiles of sums, in that order from tile 0. A tile cannot be loaded while a product still reads it,
// so each load comes just before its first use.
template <bool StreamsLeft>
struct Bf16 {
  static constexpr int kRowTiles = 2;
  static constexpr int kVectors = 2;
  static constexpr int kSums = 1;

  template <int RowTiles, int Vectors, typename Tiles>
  static HWY_INLINE void Step(Tiles& tiles, const Operands& at) {
    tiles.template Read<4, StreamsLeft>(at.a[0], at.a_pitch);
    tiles.template Read<6>(at.b, at.b_pitch);
    tiles.template MultiplyBf16<0, 4, 6>();
    if constexpr (Vectors == 2) {
      tiles.template Read<7>(at.b + kTileSide, at.b_pitch);
      tiles.template MultiplyBf16<1, 4, 7>();
    }
    if constexpr (RowTiles == 2) {
      tiles.template Read<5, StreamsLeft>(at.a[1], at.a_pitch);
      tiles.template MultiplyBf16<2, 5, 6>();
      if constexpr (Vectors == 2) tiles.template MultiplyBf16<3, 5, 7>();
    }
  }
};

// Sum i of these two has the products of the digits whose places add up to i.
struct TwoDigits {
  static constexpr int kRowTiles = 1;
  static constexpr int kVectors = 2;
  static constexpr int kSums = 2;

  template <int, int Vectors, typename Tiles>
  static HWY_INLINE void Step(Tiles& tiles, const Operands& at) {
    tiles.template Read<4, true>(at.a[0] + kTileSide, at.a_pitch);
    tiles.template Read<6>(at.b);
    tiles.template MultiplyInt8<1, 4, 6>();
    if constexpr (Vectors == 2) {
      tiles.template Read<7>(at.b + at.b_pitch);
      tiles.template MultiplyInt8<3, 4, 7>();
    }
    tiles.template Read<5, true>(at.a[0], at.a_pitch);
    tiles.template MultiplyInt8<0, 5, 6>();
    if constexpr (Vectors == 2) tiles.template MultiplyInt8<2, 5, 7>();
    tiles.template Read<6>(at.b + kTileWords);
    tiles.template MultiplyInt8<1, 5, 6>();
    if constexpr (Vectors == 2) {
      tiles.template Read<7>(at.b + at.b_pitch + kTileWords);
      tiles.template MultiplyInt8<3, 5, 7>();
    }
  }
};

struct ThreeDigits {
  static constexpr int kRowTiles = 1;
  static constexpr int kVectors = 1;
  static constexpr int kSums = 3;

  template <int, int, typename Tiles>
  static HWY_INLINE void Step(Tiles& tiles, const Operands& at) {
    tiles.template Read<3, true>(at.a[0] + 2 * kTileSide, at.a_pitch);
    tiles.template Read<6>(at.b);
    tiles.template MultiplyInt8<2, 3, 6>();
    tiles.template Read<4, true>(at.a[0] + kTileSide, at.a_pitch);
    tiles.template MultiplyInt8<1, 4, 6>();
    tiles.template Read<5, true>(at.a[0], at.a_pitch);
    tiles.template MultiplyInt8<0, 5, 6>();
    tiles.template Read<7>(at.b + kTileWords);
    tiles.template MultiplyInt8<2, 4, 7>();
    tiles.template MultiplyInt8<1, 5, 7>();
    tiles.template Read<6>(at.b + 2 * kTileWords);
    tiles.template MultiplyInt8<2, 5, 6>();
  }
};

// One vector of columns in neighbouring rows of the result, whose sums wait for their epilogue.
struct Strip {
  const float* sums;
  int64_t row;
  int64_t count;
  int64_t column;
};

template <int Sums, typename Part>
HWY_INLINE void FinishRows(const GemmArgs& args, const Strip& strip, int64_t count,
                           const Part& part) {
  const Vector bias = args.bias != nullptr ? Load(args.bias + strip.column) : Zeros();
  const float* from = strip.sums;
  Vector sums[kTileSide];
  if constexpr (Sums == 1) {
    SKIFF_UNROLL for (int i = 0; i < kTileSide; ++i) sums[i] = Load(from + i * kTileSide) + bias;
  } else {
    const Vector column_scales = Load(args.column_scales + strip.column);
    const float* row_scales = args.row_scales + strip.row;
    SKIFF_UNROLL for (int i = 0; i < kTileSide; ++i) {
      const auto sum_at = [&](int place) SKIFF_INLINE {
        return hn::ConvertTo(kFloats,
                             hn::BitCast(kWords, Load(from + place * kTileWords + i * kTileSide)));
      };
      Vector sum = sum_at(Sums - 1);
      SKIFF_UNROLL for (int place = Sums - 2; place >= 0; --place) sum =
          hn::MulAdd(sum, Splat(0x1p-8F), sum_at(place));
      sums[i] = hn::MulAdd(sum * Splat(row_scales[i]), column_scales, bias);
    }
  }
  if (args.accumulate) {
    const float* out = args.out.data + strip.row * args.out.pitch + strip.column;
    SKIFF_UNROLL for (int i = 0; i < kTileSide; ++i, out += args.out.pitch) {
      Opaque(out);
      if (i < count) sums[i] += part.Load(out);
    }
  }
  if (args.gain != nullptr) {
    SKIFF_UNROLL for (Vector& sum : sums) sum *= part.Load(args.gain + strip.column);
  }
  StoreCells<Sums == 1>(
      args.out, strip.row, count, strip.column, part, sums, [&](auto& all) SKIFF_INLINE {
        const RegisterEpilogue& epilogue = args.out.epilogue;
        if (epilogue.activation == RegisterEpilogue::Activation::kSwish) {
          SKIFF_UNROLL for (Vector& x : all) x = Gated(x, x * Splat(epilogue.alpha));
        } else if (epilogue.activation == RegisterEpilogue::Activation::kGelu) {
          SKIFF_UNROLL for (Vector& x : all) x = Gelu(x);
        }
      });
}

// The prefetches for the next call come in two bursts, as a core has buffers for only 16 misses.
template <int Sums>
HWY_NOINLINE void Finish(const GemmArgs& args, const Strip& strip) {
  const auto fetch = [&](const float* at, int64_t pitch, bool is_bf16,
                         bool is_written) SKIFF_INLINE {
    // In bf16 the two strips of a panel share their cache lines.
    if (!args.is_target_cold || at == nullptr || (is_bf16 && strip.column > 0)) return;
    at += (strip.row + args.rows_to_next) * pitch +
          (strip.column + args.columns_to_next) / (is_bf16 ? 2 : 1);
    for (int64_t i = 0; i < strip.count; ++i, at += pitch)
      is_written ? PrefetchForWriting(at) : __builtin_prefetch(at, 0, 2);
  };
  const RegisterEpilogue& epilogue = args.out.epilogue;
  if (epilogue.residual != args.out.data)
    fetch(epilogue.residual, epilogue.residual_pitch, epilogue.is_residual_bf16, false);
  if (strip.count == kTileSide && strip.column + kLanes <= args.columns)
    FinishRows<Sums>(args, strip, kTileSide, Whole{});
  else
    FinishRows<Sums>(args, strip, strip.count, Partial(Least(kLanes, args.columns - strip.column)));
  fetch(args.out.data, args.out.pitch, args.out.is_bf16, true);
}

// Walks the rows of the left operand a tile at a time. Where lines lie a whole number of rows
// apart, a tile runs on from one into the next, and the rows between them are wasted.
class RowWalk {
 public:
  HWY_INLINE explicit RowWalk(const GemmArgs& args)
      : args_(args),
        width_(args.line_rows > 0 ? args.line_rows : args.rows),
        period_(args.line_rows > 0 && args.line_pitch % args.a_pitch == 0
                    ? args.line_pitch / args.a_pitch
                    : width_ + kTileSide),
        line_(static_cast<const float*>(args.a)) {}

  HWY_INLINE bool IsDone() const { return first_row_ >= args_.rows; }
  // Returns the next tile's address, and calls visit(row of the tile, row of the result, count) for
  // each run of its rows.
  template <typename Visitor>
  HWY_INLINE const float* Take(Visitor visit) {
    const float* tile = line_ + x_ * args_.a_pitch;
    for (int64_t at = 0; at < kTileSide && !IsDone();) {
      const int64_t count = Least(kTileSide - at, width_ - x_);
      visit(at, first_row_ + x_, count);
      at += period_ - x_;
      x_ += count;
      if (x_ < width_) break;
      x_ = 0;
      first_row_ += width_;
      line_ += args_.line_pitch;
    }
    return tile;
  }

 private:
  const GemmArgs& args_;
  int64_t width_;
  int64_t period_;
  const float* line_;
  int64_t first_row_ = 0;
  int64_t x_ = 0;
};

// The sums of one block. A strip that starts within a tile reads beyond it.
struct BlockSums {
  alignas(64) float sums[5 * kTileWords];
  Strip strips[4 * kTileSide];
};

// Covers all rows for `Vectors` vectors of columns, from `column` on.
template <typename Scheme, int Vectors, typename Tiles>
HWY_NOINLINE void Sweep(const GemmArgs& args, int64_t column, const char* upcoming,
                        int64_t upcoming_bytes) {
  constexpr int64_t kLine = 64;
  constexpr int kSums = Scheme::kSums;
  constexpr int64_t kBlockRows = Scheme::kRowTiles * kTileSide;
  Tiles tiles(args.step_words);
  const int64_t steps = args.runs * args.depth;
  const int64_t all_steps = (args.rows + kBlockRows - 1) / kBlockRows * steps;
  const int64_t lines = (upcoming_bytes / kLine + all_steps - 1) / all_steps;
  const int64_t strips_per_step = (Scheme::kRowTiles * Vectors + steps - 1) / steps;
  const int64_t a_step = kSums * args.step_words;
  const int64_t b_step = (kSums == 1 ? Vectors : kSums) * kTileWords;
  const int64_t b_pitch = kSums == 1 ? Vectors * kTileSide : steps * b_step;

  BlockSums blocks[2];
  const Strip* pending = nullptr;
  const Strip* pending_end = nullptr;
  int turn = 0;
  for (RowWalk walk(args); !walk.IsDone(); turn ^= 1) {
    float* sums = blocks[turn].sums;
    Strip* strips = blocks[turn].strips;
    const auto take = [&](int row_tile) SKIFF_INLINE {
      return walk.Take([&](int64_t at, int64_t row, int64_t count) SKIFF_INLINE {
        SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) {
          *strips++ = {sums + (2 * row_tile + v * kSums) * kTileWords + at * kTileSide, row, count,
                       column + v * kLanes};
        }
      });
    };
    const auto multiply = [&]<int RowTiles>(const float* upper, const float* lower) SKIFF_INLINE {
      constexpr int kUsed = Vectors * kSums;
      tiles.template Zero<0>();
      if constexpr (kUsed > 1) tiles.template Zero<1>();
      if constexpr (kUsed > 2 || RowTiles == 2) tiles.template Zero<2>();
      if constexpr (kUsed * RowTiles == 4) tiles.template Zero<3>();
      Operands at{{}, args.a_pitch, static_cast<const float*>(args.b), b_pitch};
      at.b += column / kLanes * b_pitch;
      for (int64_t run = 0; run < args.runs; ++run) {
        at.a[0] = upper + args.a_offsets[run];
        at.a[1] = lower + args.a_offsets[run];
        for (int64_t step = args.depth; step > 0; --step) {
          Scheme::template Step<RowTiles, Vectors>(tiles, at);
          at.a[0] += a_step;
          at.a[1] += a_step;
          at.b += b_step;
          for (int64_t i = 0; i < lines; ++i, upcoming += kLine) __builtin_prefetch(upcoming, 0, 2);
          for (int64_t i = 0; i < strips_per_step && pending != pending_end; ++i)
            Finish<kSums>(args, *pending++);
        }
      }
      tiles.template Write<0>(sums);
      if constexpr (kUsed > 1) tiles.template Write<1>(sums + kTileWords);
      if constexpr (kUsed > 2 || RowTiles == 2) tiles.template Write<2>(sums + 2 * kTileWords);
      if constexpr (kUsed * RowTiles == 4) tiles.template Write<3>(sums + 3 * kTileWords);
    };
    const float* upper = take(0);
    if (Scheme::kRowTiles == 1 || walk.IsDone())
      multiply.template operator()<1>(upper, upper);
    else
      multiply.template operator()<Scheme::kRowTiles>(upper, take(1));
    while (pending != pending_end) Finish<kSums>(args, *pending++);
    pending = blocks[turn].strips;
    pending_end = strips;
  }
  while (pending != pending_end) Finish<kSums>(args, *pending++);
}

template <typename Scheme, typename Tiles>
void Gemm(const GemmArgs& args) {
  const char* upcoming = static_cast<const char*>(args.upcoming);
  if (args.columns <= kLanes)
    return Sweep<Scheme, 1, Tiles>(args, 0, upcoming, args.upcoming_bytes);
  const int64_t share = args.upcoming_bytes * Scheme::kVectors / 2;
  Sweep<Scheme, Scheme::kVectors, Tiles>(args, 0, upcoming, share);
  if (Scheme::kVectors == 1) Sweep<Scheme, 1, Tiles>(args, kLanes, upcoming + share, share);
}

// The runs of a direct convolution overlap, so its left operand is worth keeping in the L1 cache.
template <typename Tiles>
void GemmBf16(const GemmArgs& args) {
  args.runs == 1 ? Gemm<Bf16<true>, Tiles>(args) : Gemm<Bf16<false>, Tiles>(args);
}

template <typename Tiles>
void AddGemms(Table& table) {
  table.gemm_bf16_tiles = GemmBf16<Tiles>;
  table.two_digits.gemm = Gemm<TwoDigits, Tiles>;
  table.three_digits.gemm = Gemm<ThreeDigits, Tiles>;
}

}  // namespace

void AddAmx(Table& table, bool is_emulated) {
  is_emulated ? AddGemms<EmulatedTiles>(table) : AddGemms<HardwareTiles>(table);
}

}  // namespace skiff::cpu::kernels::SKIFF_ISA
