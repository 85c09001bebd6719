// The int8 GEMMs on vector registers. Each row of the left operand has a pointer of its own, so a
// tile runs on from one line of an image into the next, and no row is wasted.
#include "backends/cpu/kernels/int8/requantize.h"

namespace skiff::cpu::kernels::SKIFF_ISA {
namespace {

// The sums of this many rows of a whole panel are made before they are requantised.
constexpr int64_t kBlockRows = 24;
constexpr int64_t kMostBlockRows = kBlockRows * kInt8PanelVectors;
constexpr int kSweepVectors = kRegisters == 32 ? 4 : 2;

// What the tiles of one sweep share.
struct Sweep {
  const Int8GemmArgs& args;
  const float* b;
  const int32_t* starts;
  int64_t sums_pitch;
  const char* upcoming;
  int64_t shift;            // This is added to the rows' pointers.
  int64_t upcoming_stride;  // How far the prefetching moves on in each step.
};

template <typename T>
HWY_INLINE T Read(const float* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof(value));
  return value;
}

// A method multiplies kWords words of depth in a step, for kColumns columns and up to kRows rows.
// It keeps its sums in a Tile, in whatever order suits its instruction.
template <typename Product, int Vectors>
struct WordProducts {
  static constexpr int kWords = HWY_ARCH_ARM_A64 ? kLanes : 1;
  static constexpr int kColumns = Vectors * kLanes;
  static constexpr int kRows = 2 * Vectors > kSweepVectors ? 6 : 8;

  template <int Rows>
  struct Tile {
    HWY_INLINE explicit Tile(const int32_t* starts) {
      SKIFF_UNROLL for (int i = 0; i < Rows * Vectors; ++i) sums[i] =
          LoadWords(starts + i % Vectors * kLanes);
    }

#if HWY_ARCH_ARM_A64
    // Loading each vector of b one turn ahead keeps an in-order core from stalling.
    template <int Turn = 0>
    HWY_INLINE void AddLanes(const Integers (&a)[Rows], Integers column, const float* b) {
      constexpr bool kIsLast = Turn + 1 == kWords * Vectors;
      const Integers next = kIsLast ? column : LoadWords(b + (Turn + 1) * kLanes);
      SKIFF_UNROLL for (int r = 0; r < Rows; ++r) Product::template AddLane<Turn / Vectors>(
          a[r].raw, column, sums[r * Vectors + Turn % Vectors]);
      if constexpr (!kIsLast) AddLanes<Turn + 1>(a, next, b);
    }
    HWY_INLINE void Step(const float* const (&rows)[Rows], int64_t at, const float* b) {
      Integers a[Rows];
      SKIFF_UNROLL for (int r = 0; r < Rows; ++r) a[r] = LoadWords(rows[r] + at);
      AddLanes(a, LoadWords(b), b);
    }
#else
    HWY_INLINE void Step(const float* const (&rows)[Rows], int64_t at, const float* b) {
      Integers columns[Vectors];
      SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) columns[v] = LoadWords(b + v * kLanes);
      SKIFF_UNROLL for (int r = 0; r < Rows; ++r) {
        const Integers a = hn::Set(Words(), Read<int32_t>(rows[r] + at));
        SKIFF_UNROLL for (int v = 0; v < Vectors; ++v)
            Product::Add(a, columns[v], sums[r * Vectors + v]);
      }
    }
#endif

    HWY_INLINE void StoreRow(int r, const int32_t*, int32_t* to) const {
      SKIFF_UNROLL for (int v = 0; v < Vectors; ++v)
          StoreWords(sums[r * Vectors + v], to + v * kLanes);
    }

    Integers sums[Rows * Vectors];
  };
};

template <int Vectors>
struct DotProducts : WordProducts<Int8DotProduct, Vectors> {};

#if HWY_ARCH_X86
template <int Vectors>
struct WidenedProducts : WordProducts<Int16Pairs, Vectors> {};

using Pairs = hn::Repartition<int64_t, Floats>;

// A vector holds half as many columns as usual, each at two neighbouring words.
template <int Halves>
struct Narrow {
  static constexpr int kWords = 2;
  static constexpr int kColumns = Halves * kLanes / 2;
  static constexpr int kRows = kRegisters == 32 || Halves == 1 ? 8 : 4;

  template <int Rows>
  struct Tile {
    HWY_INLINE explicit Tile(const int32_t*) {
      SKIFF_UNROLL for (Integers& sum : sums) sum = hn::Zero(Words());
    }

    HWY_INLINE void Step(const float* const (&rows)[Rows], int64_t at, const float* b) {
      Integers columns[Halves];
      SKIFF_UNROLL for (int h = 0; h < Halves; ++h) columns[h] = LoadWords(b + h * kLanes);
      SKIFF_UNROLL for (int r = 0; r < Rows; ++r) {
        const Integers a = hn::BitCast(Words(), hn::Set(Pairs(), Read<int64_t>(rows[r] + at)));
        SKIFF_UNROLL for (int h = 0; h < Halves; ++h)
            Int8DotProduct::Add(a, columns[h], sums[r * Halves + h]);
      }
    }

    HWY_INLINE void StoreRow(int r, const int32_t* starts, int32_t* to) const {
      SKIFF_UNROLL for (int h = 0; h < Halves; h += 2) {
        const Integers low = sums[r * Halves + h];
        const Integers high = sums[r * Halves + (h + 1 < Halves ? h + 1 : h)];
        StoreWords(hn::ConcatEven(Words(), high, low) + hn::ConcatOdd(Words(), high, low) +
                       LoadWords(starts + h / 2 * kLanes),
                   to + h / 2 * kLanes);
      }
    }

    Integers sums[Rows * Halves];
  };
};
#else
// I8MM multiplies two rows by two columns, over two words.
template <int Vectors>
struct MatrixProducts {
  static constexpr int kWords = 2;
  static constexpr int kColumns = Vectors * kLanes;
  static constexpr int kRows = Vectors > 2 ? 6 : 8;

  template <int Rows>
  struct Tile {
    static constexpr int kRowPairs = (Rows + 1) / 2;

    HWY_INLINE explicit Tile(const int32_t*) {
      SKIFF_UNROLL for (Integers& sum : sums) sum = hn::Zero(Words());
    }

    HWY_INLINE void Step(const float* const (&rows)[Rows], int64_t at, const float* b) {
      const auto half = [&](int r) SKIFF_INLINE {
        return vld1_s8(reinterpret_cast<const int8_t*>(rows[r < Rows ? r : r - 1] + at));
      };
      int8x16_t a[kRowPairs];
      SKIFF_UNROLL for (int p = 0; p < kRowPairs; ++p) a[p] =
          vcombine_s8(half(2 * p), half(2 * p + 1));
      SKIFF_UNROLL for (int c = 0; c < 2 * Vectors; ++c) {
        const Integers columns = LoadWords(b + c * kLanes);
        SKIFF_UNROLL for (int p = 0; p < kRowPairs; ++p)
            Int8DotProduct::AddMatrix(a[p], columns, sums[p * 2 * Vectors + c]);
      }
    }

    HWY_INLINE void StoreRow(int r, const int32_t* starts, int32_t* to) const {
      SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) {
        const Integers left = sums[(r / 2 * Vectors + v) * 2];
        const Integers right = sums[(r / 2 * Vectors + v) * 2 + 1];
        const Integers row = r % 2 == 0 ? hn::ConcatLowerLower(Words(), right, left)
                                        : hn::ConcatUpperUpper(Words(), right, left);
        StoreWords(row + LoadWords(starts + v * kLanes), to + v * kLanes);
      }
    }

    Integers sums[kRowPairs * 2 * Vectors];
  };
};
#endif

template <typename Method, int Rows>
HWY_NOINLINE void Microkernel(Sweep& sweep, const float* const* first_row, int32_t* sums) {
  const float* rows[Rows];
  SKIFF_UNROLL for (int r = 0; r < Rows; ++r) rows[r] = first_row[r];
  typename Method::template Tile<Rows> tile(sweep.starts);
  const float* b = sweep.b;
  const char* upcoming = sweep.upcoming;
  const int64_t* offset = sweep.args.run_offsets;
  do {
    int64_t at = *offset + sweep.shift;
    const int64_t end = at + sweep.args.run_words;
    do {
      // Otherwise the compiler would advance a pointer for each row.
      asm("" : "+r"(at));
      __builtin_prefetch(upcoming, 0, 2);
      upcoming += sweep.upcoming_stride;
      tile.Step(rows, at, b);
      b += Method::kWords * Method::kColumns;
      at += Method::kWords;
    } while (at != end);
  } while (++offset != sweep.args.run_offsets + sweep.args.runs);
  sweep.upcoming = upcoming;
  const int64_t pitch = sweep.sums_pitch;
  const int32_t* starts = sweep.starts;
  SKIFF_UNROLL for (int r = 0; r < Rows; ++r, sums += pitch) tile.StoreRow(r, starts, sums);
}

template <typename Method, int Rows = Method::kRows>
HWY_INLINE void RunTile(int64_t count, Sweep& sweep, const float* const* rows, int32_t* sums) {
  if constexpr (Rows > 1) {
    if (count < Rows) return RunTile<Method, Rows - 1>(count, sweep, rows, sums);
  }
  Microkernel<Method, Rows>(sweep, rows, sums);
}

// Takes `most` of those that are left, unless that would leave fewer than make a good tile.
HWY_INLINE int64_t NextShare(int64_t left, int64_t most) {
  constexpr int64_t kGoodRows = 4;
  return left <= most ? left : left < most + kGoodRows ? (left + 1) / 2 : most;
}

template <typename Method>
HWY_INLINE void RunSweep(Sweep& sweep, const float* const* rows, int64_t count, int32_t* sums) {
  for (int64_t row = 0; row < count;) {
    const int64_t share = NextShare(count - row, Method::kRows);
    RunTile<Method>(share, sweep, rows + row, sums + row * sweep.sums_pitch);
    row += share;
  }
}

// `run_sweep` takes the sweep's columns, and then RunSweep's arguments. `Widest` is its method for
// a whole sweep.
template <typename Widest, typename Runner>
HWY_INLINE void Multiply(const Int8GemmArgs& args, Runner run_sweep) {
  const int64_t columns = args.out.columns;
  const int64_t words = args.runs * args.run_words;
  Sweep sweep{args, args.b, args.starts, (columns + kLanes - 1) / kLanes * kLanes,
              reinterpret_cast<const char*>(args.b)};
  if (args.upcoming_bytes > 0) {
    const int64_t steps = (args.rows + Widest::kRows - 1) / Widest::kRows * words / Widest::kWords *
                          ((columns + Widest::kColumns - 1) / Widest::kColumns);
    sweep.upcoming = static_cast<const char*>(args.upcoming);
    sweep.upcoming_stride = Least(128, (args.upcoming_bytes + steps - 1) / steps);
  }
  alignas(64) int32_t sums[kBlockRows * kPanelColumns];
  const int64_t block_rows = kBlockRows * (columns <= kLanes ? 4 : columns <= 2 * kLanes ? 2 : 1);
  // A block within one line takes the pointers of the first such block, with a shift.
  const float* straight[kMostBlockRows];
  const float* wrapped[kMostBlockRows];
  for (int64_t i = 0; i < Least(block_rows, args.line_rows); ++i)
    straight[i] = args.a + i * args.a_pitch;
  int64_t line = 0;
  int64_t x = 0;
  for (int64_t first = 0; first < args.rows;) {
    const int64_t count = NextShare(args.rows - first, block_rows);
    const bool is_straight = x + count <= args.line_rows;
    const float* const* rows = is_straight ? straight : wrapped;
    sweep.shift = is_straight ? (line + x) * args.a_pitch : 0;
    for (int64_t i = 0; i < count;) {
      const int64_t share = Least(count - i, args.line_rows - x);
      const float* row = args.a + (line + x) * args.a_pitch;
      for (int64_t k = i; !is_straight && k < i + share; ++k, row += args.a_pitch) wrapped[k] = row;
      i += share;
      x += share;
      if (x < args.line_rows) break;
      x = 0;
      line += args.line_period;
    }
    for (int64_t i = 0; args.is_target_cold && i < count; ++i) PrefetchRow(args.out, first + i);
    for (int64_t column = 0; column < columns; column += Widest::kColumns) {
      sweep.b = args.b + column * words;
      sweep.starts = args.starts + column;
      run_sweep(columns - column, sweep, rows, count, sums + column);
    }
    FinishSums(args.out, first, count, sums);
    first += count;
  }
}

template <template <int> typename Method>
void Gemm(const Int8GemmArgs& args) {
  Multiply<Method<kSweepVectors>>(args, [](int64_t columns, auto&&... rest) SKIFF_INLINE {
    WithVectors<kSweepVectors>(
        columns, [&]<int Vectors>() SKIFF_INLINE { RunSweep<Method<Vectors>>(rest...); });
  });
}

#if HWY_ARCH_X86
void NarrowGemm(const Int8GemmArgs& args) {
  Multiply<Narrow<3>>(args, [](int64_t columns, auto&&... rest) SKIFF_INLINE {
    columns <= kLanes / 2 ? RunSweep<Narrow<1>>(rest...) : RunSweep<Narrow<3>>(rest...);
  });
}
#endif

}  // namespace

void AddInt8Gemm(Int8Kernels& kernels, Features features) {
  kernels.gemm = {Gemm<DotProducts>, kLanes, kSweepVectors * kLanes, 1, DotProducts<1>::kWords};
#if HWY_ARCH_X86
  if (!features.dot_product)
    kernels.gemm.run = Gemm<WidenedProducts>;
  else
    kernels.narrow_gemm = {NarrowGemm, kLanes / 2, Narrow<3>::kColumns, 2, 2};
#else
  if (features.int8_matrix_product)
    kernels.gemm = {Gemm<MatrixProducts>, kLanes, kSweepVectors * kLanes, 2, 2};
#endif
}

}  // namespace skiff::cpu::kernels::SKIFF_ISA
