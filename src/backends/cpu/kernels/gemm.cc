// The matrix product. A tile of rows by vectors stays in registers for the whole depth. The left
// operand is broadcast from where it lies, so channels-last activations need no packing.
#include "backends/cpu/kernels/simd.h"

namespace skiff::cpu::kernels::SKIFF_ISA {
namespace {

HWY_INLINE Vector Bias(const GemmArgs& args, int v) {
  return args.bias != nullptr ? Load(args.bias + v * kLanes) : Zeros();
}

// Walks down the depth of a tile with one word of each operand at a time.
template <typename Product>
struct WordByWord {  // NOLINT(bugprone-crtp-constructor-accessibility): never constructed.
  static constexpr int kVectors = kRegisters == 32 ? 4 : 2;
  // The sums, the vectors of b and a broadcast must fit the registers.
  static constexpr int RowsFor(int vectors) { return vectors == kVectors ? 6 : 8; }

  // The bits that a column's sums start from.
  static HWY_INLINE Vector Start(const GemmArgs& args, int v) {
    return Product::kIsScaled ? Zeros() : Bias(args, v);
  }

  // Two bases with offsets of up to three pitches need few enough registers for eight rows.
  template <int Rows, int Vectors, typename T, typename Sum>
  static HWY_INLINE void AddStep(const T* upper, const T* lower, int64_t pitch, const T* b,
                                 Sum (&sums)[Rows * Vectors]) {
    const typename Product::Tag tag;
    Opaque(upper);
    Opaque(lower);
    Sum columns[Vectors];
    SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) columns[v] = hn::Load(tag, b + v * kLanes);
    SKIFF_UNROLL for (int r = 0; r < Rows; ++r) {
      const Sum a = hn::Set(tag, (r < 4 ? upper : lower)[r % 4 * pitch]);
      SKIFF_UNROLL for (int v = 0; v < Vectors; ++v)
          Product::Add(a, columns[v], sums[r * Vectors + v]);
    }
  }

  template <int Rows, int Vectors, typename Sum>
  static HWY_INLINE void Accumulate(const GemmArgs& args, int64_t row, const char* upcoming,
                                    int64_t upcoming_step, Sum (&sums)[Rows * Vectors]) {
    using T = hn::TFromD<typename Product::Tag>;
    const int64_t pitch = args.a_pitch;
    const T* upper = static_cast<const T*>(args.a) + row * pitch;
    const T* lower = upper + (Rows > 4 ? 4 * pitch : 0);
    const T* b = static_cast<const T*>(args.b);
    for (const T* end = upper + args.depth; upper != end; ++upper, ++lower, b += Vectors * kLanes) {
      __builtin_prefetch(upcoming, 0, 2);
      upcoming += upcoming_step;
      AddStep<Rows, Vectors>(upper, lower, pitch, b, sums);
    }
  }
};

struct Plain : WordByWord<Plain> {
  using Tag = Floats;
  static constexpr bool kIsScaled = false;
  static HWY_INLINE void Add(Vector a, Vector b, Vector& sum) { sum = hn::MulAdd(a, b, sum); }
};

// For GemmArgs::a_offsets.
struct Scattered : Plain {
  template <int Rows, int Vectors>
  static HWY_INLINE void Accumulate(const GemmArgs& args, int64_t row, const char*, int64_t,
                                    Vector (&sums)[Rows * Vectors]) {
    const int64_t pitch = args.a_pitch;
    const float* a = static_cast<const float*>(args.a) + row * pitch;
    const float* b = static_cast<const float*>(args.b);
    for (int64_t k = 0; k < args.depth; ++k, b += Vectors * kLanes) {
      const float* upper = a + args.a_offsets[k];
      AddStep<Rows, Vectors>(upper, upper + (Rows > 4 ? 4 * pitch : 0), pitch, b, sums);
    }
  }
};

#if HWY_TARGET != HWY_SCALAR
// See Table::gemm_narrow. The columns take `Halves` half vectors.
template <int Halves>
struct Narrow : Plain {
  static constexpr int RowsFor(int) { return kRegisters == 32 || Halves == 1 ? 8 : 4; }

  template <int Rows, int Vectors>
  static HWY_INLINE void Accumulate(const GemmArgs& args, int64_t row, const char* upcoming,
                                    int64_t upcoming_step, Vector (&sums)[Rows * Vectors]) {
    const int64_t pitch = args.a_pitch;
    const float* upper = static_cast<const float*>(args.a) + row * pitch;
    const float* lower = upper + (Rows > 4 ? 4 * pitch : 0);
    const float* b = static_cast<const float*>(args.b);
    Vector halves[Rows][Halves];
    SKIFF_UNROLL for (auto& line : halves) {
      SKIFF_UNROLL for (Vector& half : line) half = Zeros();
    }
    for (const float* end = upper + 2 * args.depth; upper != end;
         upper += 2, lower += 2, b += Halves * kLanes) {
      Opaque(upper);
      Opaque(lower);
      __builtin_prefetch(upcoming, 0, 2);
      upcoming += upcoming_step;
      Vector columns[Halves];
      SKIFF_UNROLL for (int h = 0; h < Halves; ++h) columns[h] = Load(b + h * kLanes);
      SKIFF_UNROLL for (int r = 0; r < Rows; ++r) {
        double pair = 0;
        __builtin_memcpy(&pair, (r < 4 ? upper : lower) + r % 4 * pitch, sizeof(pair));
        const Vector a = hn::BitCast(kFloats, hn::Set(hn::Repartition<double, Floats>(), pair));
        SKIFF_UNROLL for (int h = 0; h < Halves; ++h) Add(a, columns[h], halves[r][h]);
      }
    }
    SKIFF_UNROLL for (int r = 0; r < Rows; ++r) {
      SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) {
        const Vector low = halves[r][2 * v];
        const Vector high = halves[r][2 * v + 1 < Halves ? 2 * v + 1 : 2 * v];
        sums[r * Vectors + v] +=
            hn::ConcatEven(kFloats, high, low) + hn::ConcatOdd(kFloats, high, low);
      }
    }
  }
};
#endif

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
using Integers = hn::Vec<Words>;

struct Int16Pairs : WordByWord<Int16Pairs> {
  using Tag = Words;
  static constexpr bool kIsScaled = true;
  static HWY_INLINE void Add(Integers a, Integers b, Integers& sum) {
    Integers products;
    // As one statement, or the compiler multiplies ahead and runs out of registers.
    asm("vpmaddwd %3, %2, %1\n vpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(products.raw)
        : "v"(a.raw), "v"(b.raw));
  }
};
#endif

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
// As assembly, this needs no compiler flag and so no copy of every other kernel.
struct Int16DotProducts : WordByWord<Int16DotProducts> {
  using Tag = Words;
  static constexpr bool kIsScaled = true;
  static HWY_INLINE void Add(Integers a, Integers b, Integers& sum) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  }
};

struct Int8DotProducts : WordByWord<Int8DotProducts> {
  using Tag = Words;
  static constexpr bool kIsScaled = true;
  static HWY_INLINE Vector Start(const GemmArgs& args, int v) {
    return Load(args.column_offsets + v * kLanes);
  }
  static HWY_INLINE void Add(Integers a, Integers b, Integers& sum) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  }
};

// Three terms of a sum for two multiplications: see Table::gemm_paired.
struct Paired {
  using Tag = Floats;
  static constexpr bool kIsScaled = true;
  static constexpr int kVectors = kPairedVectors;
  static constexpr int RowsFor(int) { return 7; }
  static HWY_INLINE Vector Start(const GemmArgs& args, int v) {
    return Load(args.column_offsets + v * kLanes);
  }

  template <int Rows, int Vectors>
  static HWY_INLINE void Accumulate(const GemmArgs& args, int64_t row, const char* upcoming,
                                    int64_t upcoming_step, Vector (&sums)[Rows * Vectors]) {
    const float* a = static_cast<const float*>(args.a) + row * kPairedPitch;
    const float* b = static_cast<const float*>(args.b);
    SKIFF_UNROLL for (int r = 0; r < Rows; ++r) {
      SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) {
        sums[r * Vectors + v] += Splat(args.row_offsets[row + r]);
      }
    }
    // The statements are volatile to keep their order, which is what fits the registers.
    for (const float* end = a + args.depth; a != end; ++a, b += 3 * Vectors * kLanes) {
      Opaque(a);
      Vector first[Vectors];
      Vector second[Vectors];
      SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) {
        first[v] = Load(b + v * kLanes);
        second[v] = Load(b + (Vectors + v) * kLanes);
      }
      SKIFF_UNROLL for (int i = 0; i < 3; ++i) __builtin_prefetch(upcoming + i * 64, 0, 2);
      upcoming += upcoming_step;
      SKIFF_UNROLL for (int r = 0; r < Rows; ++r) {
        const Vector x = Splat(a[r * kPairedPitch]);
        const Vector y = Splat(a[r * kPairedPitch + kPairedThird]);
        SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) {
          Vector left;
          Vector right;
          asm volatile("vaddps %3, %4, %1\n vaddps %5, %6, %2\n vfmadd231ps %1, %2, %0"
                       : "+v"(sums[r * Vectors + v].raw), "=&v"(left.raw), "=&v"(right.raw)
                       : "v"(x.raw), "v"(second[v].raw), "v"(y.raw), "v"(first[v].raw));
        }
      }
      SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) first[v] =
          Load(b + (2 * Vectors + v) * kLanes);
      SKIFF_UNROLL for (int r = 0; r < Rows; ++r) {
        const Vector z = Splat(a[r * kPairedPitch + 2 * kPairedThird]);
        SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) {
          asm volatile("vfmadd231ps %1, %2, %0"
                       : "+v"(sums[r * Vectors + v].raw)
                       : "v"(z.raw), "v"(first[v].raw));
        }
      }
    }
  }
};
#endif

// Calls visit(part, address, index) over a tile. Only the last vector of a row can be partial.
template <int Rows, int Vectors, typename Float, typename Visitor>
HWY_INLINE void ForTile(Float* at, int64_t pitch, int64_t columns, Visitor visit) {
  const auto with_last = [&](const auto& last) SKIFF_INLINE {
    SKIFF_UNROLL for (int r = 0; r < Rows; ++r, at += pitch) {
      Opaque(at);
      SKIFF_UNROLL for (int v = 0; v + 1 < Vectors; ++v)
          visit(Whole{}, at + v * kLanes, r * Vectors + v);
      visit(last, at + (Vectors - 1) * kLanes, r * Vectors + Vectors - 1);
    }
  };
  if (kLanes == 1 || columns == Vectors * kLanes)
    with_last(Whole{});
  else
    with_last(Partial(columns - (Vectors - 1) * kLanes));
}

template <int Rows, int Vectors>
HWY_INLINE void PrefetchTile(const float* at, int64_t pitch) {
  for (int r = 0; r < Rows; ++r, at += pitch) {
    SKIFF_UNROLL for (int i = 0; i < Vectors * kLanes; i += 16) __builtin_prefetch(at + i);
  }
}

template <typename Method, int Rows, int Vectors>
HWY_NOINLINE void Tile(const GemmArgs& args, int64_t row, const char* upcoming,
                       int64_t upcoming_step) {
  using Sum = hn::Vec<typename Method::Tag>;
  const Head& head = args.out.head;
  float* out = args.out.data + row * args.out.pitch;
  if (args.is_target_cold) {
    PrefetchTile<Rows, Vectors>(out, args.out.pitch);
    if (head.residual != nullptr)
      PrefetchTile<Rows, Vectors>(head.residual + row * head.residual_pitch, head.residual_pitch);
  }

  Sum products[Rows * Vectors];
  SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) {
    const Sum start = hn::BitCast(typename Method::Tag(), Method::Start(args, v));
    SKIFF_UNROLL for (int r = 0; r < Rows; ++r) products[r * Vectors + v] = start;
  }
  Method::template Accumulate<Rows, Vectors>(args, row, upcoming, upcoming_step, products);

  Vector sums[Rows * Vectors];
  SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) {
    const Vector shift = Method::kIsScaled ? Bias(args, v) : Zeros();
    SKIFF_UNROLL for (int r = 0; r < Rows; ++r) {
      Vector& sum = sums[r * Vectors + v];
      if constexpr (hwy::IsSame<Sum, Vector>())
        sum = products[r * Vectors + v];
      else
        sum = hn::ConvertTo(kFloats, products[r * Vectors + v]);
      if (Method::kIsScaled)
        sum = hn::MulAdd(sum * Splat(args.row_scales[row + r]),
                         Load(args.column_scales + v * kLanes), shift);
    }
  }
  const auto add = [&](const auto& part, const float* from, int i)
                       SKIFF_INLINE { sums[i] += part.Load(from); };
  if (args.accumulate) ForTile<Rows, Vectors>(out, args.out.pitch, args.columns, add);
  if (args.gain != nullptr)
    ForTile<Rows, Vectors>(args.gain, 0, args.columns,
                           [&](const auto& part, const float* from, int i)
                               SKIFF_INLINE { sums[i] *= part.Load(from); });
  if (head.residual != nullptr)
    ForTile<Rows, Vectors>(head.residual + row * head.residual_pitch, head.residual_pitch,
                           args.columns, add);
  Activate(head, sums);
  ForTile<Rows, Vectors>(out, args.out.pitch, args.columns,
                         [&](const auto& part, float* to, int i)
                             SKIFF_INLINE { part.Store(sums[i], to); });
}

template <typename Method, int Vectors>
void Panel(const GemmArgs& args) {
  constexpr int kRows = Method::RowsFor(Vectors);
  const int64_t fetches = (args.rows + kRows - 1) / kRows * args.depth;
  const int64_t step =
      args.upcoming_bytes == 0 || fetches == 0 ? 0 : (args.upcoming_bytes + fetches - 1) / fetches;
  const char* upcoming = static_cast<const char*>(step == 0 ? args.b : args.upcoming);
  for (int64_t row = 0; row < args.rows; upcoming += step * args.depth) {
    const int64_t left = args.rows - row;
    // Two tiles of four run at full rate, where a tall one and a short one would not.
    if (left >= kRows && (kRows % 4 == 0 || left != 8)) {
      Tile<Method, kRows, Vectors>(args, row, upcoming, step);
      row += kRows;
    } else if (left >= 4) {
      Tile<Method, 4, Vectors>(args, row, upcoming, step);
      row += 4;
    } else if (left >= 2) {
      Tile<Method, 2, Vectors>(args, row, upcoming, step);
      row += 2;
    } else {
      Tile<Method, 1, Vectors>(args, row, upcoming, step);
      row += 1;
    }
  }
}

template <typename Method, int Vectors = Method::kVectors>
void Gemm(const GemmArgs& args) {
  if constexpr (Vectors > 1) {
    if (args.columns <= (Vectors - 1) * kLanes) return Gemm<Method, Vectors - 1>(args);
  }
  Panel<Method, Vectors>(args);
}

}  // namespace

void AddGemm(Table& table, [[maybe_unused]] Features features) {
  table.panel_vectors = Plain::kVectors;
  table.gemm = [](const GemmArgs& args) {
    args.a_offsets != nullptr ? Gemm<Scattered>(args) : Gemm<Plain>(args);
  };
#if HWY_TARGET != HWY_SCALAR
  table.gemm_narrow = [](const GemmArgs& args) {
    if (args.columns <= kLanes / 2) return Panel<Narrow<1>, 1>(args);
    args.columns <= kLanes ? Panel<Narrow<2>, 1>(args) : Panel<Narrow<3>, 2>(args);
  };
#endif
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  table.gemm_int16 = Gemm<Int16Pairs>;
#endif
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if (features.dot_product) {
    table.gemm_int16 = Gemm<Int16DotProducts>;
    table.gemm_int8 = Gemm<Int8DotProducts>;
  }
  if (features.separate_adders) table.gemm_paired = Gemm<Paired>;
#endif
}

}  // namespace skiff::cpu::kernels::SKIFF_ISA
