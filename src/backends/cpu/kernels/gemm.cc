// The matrix product. A tile of rows by vectors stays in registers for the whole depth. The left
// operand is broadcast from where it lies, so channels-last activations need no packing.
#include "backends/cpu/kernels/simd.h"

namespace skiff::cpu::kernels::SKIFF_ISA {
namespace {

constexpr int kPanelVectors = kRegisters == 32 ? 4 : 2;

// What a word holds, and how the product of two is added to a sum.
struct FloatWords {
  using Tag = Floats;
  static HWY_INLINE Vector Accumulate(Vector sum, Vector a, Vector b) {
    return hn::MulAdd(a, b, sum);
  }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
#define SKIFF_HAS_INT16 1
using Integers = hn::Vec<Words>;

struct Int16Pairs {
  using Tag = Words;
  static HWY_INLINE Integers Accumulate(Integers sum, Integers a, Integers b) {
    Integers products;
    asm("vpmaddwd %2, %1, %0" : "=v"(products.raw) : "v"(a.raw), "v"(b.raw));
    // In assembly too, or the compiler reorders the additions and runs out of registers.
    asm("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(products.raw));
    return sum;
  }
};

// As assembly, this needs no compiler flag and so no copy of every other kernel.
struct Int16DotProducts {
  using Tag = Words;
  static HWY_INLINE Integers Accumulate(Integers sum, Integers a, Integers b) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};
#endif

// Calls visit(part, r, v) over a tile. Only the last vector of a row can be partial.
template <int Rows, int Vectors, typename Visitor>
HWY_INLINE void ForTile(int64_t columns, Visitor visit) {
  const auto with_last = [&](const auto& last) SKIFF_INLINE {
    SKIFF_UNROLL for (int r = 0; r < Rows; ++r) {
      SKIFF_UNROLL for (int v = 0; v + 1 < Vectors; ++v) visit(Whole{}, r, v);
      visit(last, r, Vectors - 1);
    }
  };
  if (kLanes == 1 || columns == Vectors * kLanes)
    with_last(Whole{});
  else
    with_last(Partial(columns - (Vectors - 1) * kLanes));
}

template <typename Word, int Rows, int Vectors>
HWY_NOINLINE void Tile(const GemmArgs& args, int64_t row, const char* upcoming,
                       int64_t upcoming_step) {
  using Tag = typename Word::Tag;
  using T = hn::TFromD<Tag>;
  constexpr bool kIsFloat = hwy::IsSame<T, float>();
  const Tag tag;
  const int64_t out_pitch = args.out.pitch;
  float* out = args.out.data + row * out_pitch;
  const float* bias = args.bias;

  hn::Vec<Tag> products[Rows * Vectors];
  SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) {
    hn::Vec<Tag> start = hn::Zero(tag);
    if constexpr (kIsFloat) {
      if (bias != nullptr) start = Load(bias + v * kLanes);
    }
    SKIFF_UNROLL for (int r = 0; r < Rows; ++r) products[r * Vectors + v] = start;
  }

  // Two bases with offsets of up to three pitches need few enough registers for eight rows.
  const int64_t pitch = args.a_pitch;
  const T* upper = static_cast<const T*>(args.a) + row * pitch;
  const T* lower = upper + (Rows > 4 ? 4 * pitch : 0);
  const T* b = static_cast<const T*>(args.b);
  for (const T* end = upper + args.depth; upper != end; ++upper, ++lower, b += Vectors * kLanes) {
    asm("" : "+r"(upper), "+r"(lower));
    hn::Vec<Tag> columns[Vectors];
    SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) columns[v] = hn::Load(tag, b + v * kLanes);
    __builtin_prefetch(upcoming, 0, 2);
    upcoming += upcoming_step;
    SKIFF_UNROLL for (int r = 0; r < Rows; ++r) {
      const auto a = hn::Set(tag, (r < 4 ? upper : lower)[r % 4 * pitch]);
      SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) {
        products[r * Vectors + v] = Word::Accumulate(products[r * Vectors + v], a, columns[v]);
      }
    }
  }

  Vector sums[Rows * Vectors];
  SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) {
    SKIFF_UNROLL for (int r = 0; r < Rows; ++r) {
      if constexpr (kIsFloat) {
        sums[r * Vectors + v] = products[r * Vectors + v];
      } else {
        const Vector scaled =
            hn::ConvertTo(kFloats, products[r * Vectors + v]) * Splat(args.row_scales[row + r]);
        sums[r * Vectors + v] = hn::MulAdd(scaled, Load(args.column_scales + v * kLanes),
                                           bias != nullptr ? Load(bias + v * kLanes) : Zeros());
      }
    }
  }
  const auto add = [&](const float* from, int64_t from_pitch) SKIFF_INLINE {
    ForTile<Rows, Vectors>(args.columns, [&](const auto& part, int r, int v) SKIFF_INLINE {
      sums[r * Vectors + v] += part.Load(from + r * from_pitch + v * kLanes);
    });
  };
  const Head& head = args.out.head;
  if (args.accumulate) add(out, out_pitch);
  if (head.residual != nullptr) add(head.residual + row * head.residual_pitch, head.residual_pitch);
  Activate(head, sums);
  ForTile<Rows, Vectors>(args.columns, [&](const auto& part, int r, int v) SKIFF_INLINE {
    part.Store(sums[r * Vectors + v], out + r * out_pitch + v * kLanes);
  });
}

template <typename Word, int Vectors>
void Panel(const GemmArgs& args) {
  // The sums, the vectors of b and a broadcast must fit the registers.
  constexpr int kRows = Vectors == kPanelVectors ? 6 : 8;
  constexpr int64_t kLine = 64;
  const int64_t tiles = (args.rows + kRows - 1) / kRows;
  const int64_t fetches = tiles * args.depth;
  const int64_t step = args.upcoming_bytes == 0 || fetches == 0
                           ? 0
                           : Least(kLine, (args.upcoming_bytes + fetches - 1) / fetches);
  const char* upcoming = static_cast<const char*>(step == 0 ? args.b : args.upcoming);
  for (int64_t row = 0; row < args.rows; upcoming += step * args.depth) {
    const int64_t left = args.rows - row;
    // Two tiles of four run at full rate, where one of six and one of two would not.
    if (left >= kRows && (kRows == 8 || left != 8)) {
      Tile<Word, kRows, Vectors>(args, row, upcoming, step);
      row += kRows;
    } else if (left >= 4) {
      Tile<Word, 4, Vectors>(args, row, upcoming, step);
      row += 4;
    } else if (left >= 2) {
      Tile<Word, 2, Vectors>(args, row, upcoming, step);
      row += 2;
    } else {
      Tile<Word, 1, Vectors>(args, row, upcoming, step);
      row += 1;
    }
  }
}

template <typename Word, int Vectors = kPanelVectors>
void Gemm(const GemmArgs& args) {
  if constexpr (Vectors > 1) {
    if (args.columns <= (Vectors - 1) * kLanes) return Gemm<Word, Vectors - 1>(args);
  }
  Panel<Word, Vectors>(args);
}

}  // namespace

void AddGemm(Table& table, [[maybe_unused]] bool has_dot_product) {
  table.panel_width = kPanelVectors * kLanes;
  table.gemm = Gemm<FloatWords>;
#ifdef SKIFF_HAS_INT16
  table.gemm_int16 = Gemm<Int16Pairs>;
  if constexpr (kLanes == 16) {
    if (has_dot_product) table.gemm_int16 = Gemm<Int16DotProducts>;
  }
#endif
}

}  // namespace skiff::cpu::kernels::SKIFF_ISA
