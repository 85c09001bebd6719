// The GEMM microkernels. A tile of the result, some rows by some vectors, stays in registers for
// the whole depth. The left operand is broadcast from where it lies, so channels-last activations
// need no packing.
#include "backends/cpu/kernels/multiply_add.h"
#include "backends/cpu/kernels/simd.h"

namespace skiff::cpu::kernels::SKIFF_ISA {
namespace {

// Prefetches GemmArgs::upcoming, a little in each iteration of the microkernel's loop.
struct Prefetcher {
  HWY_INLINE void Fetch(int iterations = 1) {
    __builtin_prefetch(next, 0, 2);
    next += iterations * stride;
  }

  const char* next;
  int64_t stride;
};

// Calls visit(start) for each run of a row of a.
template <typename T, typename Visitor>
HWY_INLINE void ForEachRun(const GemmArgs& args, int64_t row, Visitor visit) {
  const T* a = static_cast<const T*>(args.a) + row * args.a_pitch;
  const int64_t* offset = args.a_offsets;
  const int64_t* end = offset + args.runs;
  do {
    visit(a + *offset);
  } while (++offset != end);
}

// The plain inner loop, which takes one word of each operand at a time. `MultiplyAdd` comes from
// multiply_add.h.
template <typename MultiplyAdd>
struct WordByWord : MultiplyAdd {
  using Tag = typename MultiplyAdd::Tag;
  using T = hn::TFromD<Tag>;
  using Sum = hn::Vec<Tag>;
  static constexpr int kVectors = kRegisters == 32 ? 4 : 2;
  // The sums, the vectors of b and those of a must fit the registers.
  static constexpr int RowsFor(int vectors) {
    return vectors == kVectors || (HWY_ARCH_ARM_A64 && vectors == 3) ? 6 : 8;
  }

#if HWY_ARCH_ARM_A64
  // Each row's vector holds the next `Depth` words of a, which multiply b lane by lane. Loading
  // each vector of b one turn ahead keeps an in-order core from stalling.
  template <int Depth, int Rows, int Vectors, int Turn = 0, typename Words>
  static HWY_INLINE void AddLanes(const Words (&a)[Rows], Sum column, const T* b,
                                  Sum (&sums)[Rows * Vectors]) {
    constexpr bool kIsLast = Turn + 1 == Depth * Vectors;
    const Sum next = kIsLast ? column : hn::Load(Tag(), b + (Turn + 1) * kLanes);
    SKIFF_UNROLL for (int r = 0; r < Rows; ++r) {
      MultiplyAdd::template AddLane<Turn / Vectors>(a[r], column,
                                                    sums[r * Vectors + Turn % Vectors]);
    }
    if constexpr (!kIsLast) AddLanes<Depth, Rows, Vectors, Turn + 1>(a, next, b, sums);
  }

  template <int Rows, int Vectors>
  static HWY_INLINE void AddRun(const T* a, int64_t pitch, int64_t depth, const T*& b,
                                Prefetcher& prefetcher, Sum (&sums)[Rows * Vectors]) {
    for (const T* end = a + depth / kLanes * kLanes; a != end;
         a += kLanes, b += kLanes * Vectors * kLanes) {
      Opaque(a);
      Opaque(b);
      decltype(Sum().raw) words[Rows];
      SKIFF_UNROLL for (int r = 0; r < Rows; ++r) words[r] = hn::LoadU(Tag(), a + r * pitch).raw;
      prefetcher.Fetch(kLanes);
      AddLanes<kLanes, Rows, Vectors>(words, hn::Load(Tag(), b), b, sums);
    }
    for (const T* end = a + depth % kLanes; a != end; ++a, b += Vectors * kLanes) {
      T words[Rows];
      SKIFF_UNROLL for (int r = 0; r < Rows; ++r) words[r] = a[r * pitch];
      AddLanes<1, Rows, Vectors>(words, hn::Load(Tag(), b), b, sums);
    }
  }
#else
  // Eight rows are addressed from two pointers, with offsets of up to three pitches, to save
  // registers.
  template <int Rows, int Vectors>
  static HWY_INLINE void AddRun(const T* upper, int64_t pitch, int64_t depth, const T*& b,
                                Prefetcher& prefetcher, Sum (&sums)[Rows * Vectors]) {
    const T* lower = upper + (Rows > 4 ? 4 * pitch : 0);
    const auto add_iterations = [&](int iterations, const T* end) SKIFF_INLINE {
      for (; upper != end;
           upper += iterations, lower += iterations, b += iterations * Vectors * kLanes) {
        prefetcher.Fetch(iterations);
        SKIFF_UNROLL for (int k = 0; k < iterations; ++k) {
          Opaque(upper);
          Opaque(lower);
          Sum columns[Vectors];
          SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) columns[v] =
              hn::Load(Tag(), b + (k * Vectors + v) * kLanes);
          SKIFF_UNROLL for (int r = 0; r < Rows; ++r) {
            const Sum a = hn::Set(Tag(), (r < 4 ? upper : lower)[r % 4 * pitch + k]);
            SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) {
              MultiplyAdd::Add(a, columns[v], sums[r * Vectors + v]);
            }
          }
        }
      }
    };
    const T* end = upper + depth;
    // With 16 registers the tile is small, and the loop's overhead would be a quarter of all
    // instructions unless it is unrolled.
    if (kRegisters == 16 && kLanes > 1 && Rows > 4) add_iterations(4, end - depth % 4);
    add_iterations(1, end);
  }
#endif

  template <int Rows, int Vectors>
  static HWY_INLINE void Accumulate(const GemmArgs& args, int64_t row, Prefetcher prefetcher,
                                    Sum (&sums)[Rows * Vectors]) {
    const T* b = static_cast<const T*>(args.b);
    ForEachRun<T>(args, row, [&](const T* a) SKIFF_INLINE {
      AddRun<Rows, Vectors>(a, args.a_pitch, args.depth, b, prefetcher, sums);
    });
  }
};

#if HWY_ARCH_ARM_A64
// The inner loop of Table::gemm_bf16 on ARM. An iteration takes two words of each row and column,
// and a vector of sums is two rows by two columns.
struct TwoByTwo : WordByWord<Bf16MatrixProduct> {
  template <int Rows, int Vectors>
  static HWY_INLINE void Accumulate(const GemmArgs& args, int64_t row, Prefetcher prefetcher,
                                    Vector (&sums)[Rows * Vectors]) {
    constexpr int kPairs = (Rows + 1) / 2;
    const int64_t pitch = args.a_pitch;
    const float* b = static_cast<const float*>(args.b);
    // All rows start as the bias.
    Vector squares[kPairs][2 * Vectors];
    SKIFF_UNROLL for (auto& line : squares) {
      SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) {
        line[2 * v] = hn::ConcatLowerLower(kFloats, sums[v], sums[v]);
        line[2 * v + 1] = hn::ConcatUpperUpper(kFloats, sums[v], sums[v]);
      }
    }
    ForEachRun<float>(args, row, [&](const float* a) SKIFF_INLINE {
      for (const float* end = a + 2 * args.depth; a != end; a += 2, b += 2 * Vectors * kLanes) {
        Opaque(a);
        Opaque(b);
        prefetcher.Fetch();
        Vector pairs[kPairs];
        SKIFF_UNROLL for (int p = 0; p < kPairs; ++p) {
          const float* upper = a + 2 * p * pitch;
          pairs[p] =
              Vector(vcombine_f32(vld1_f32(upper), vld1_f32(upper + (Rows > 1 ? pitch : 0))));
        }
        SKIFF_UNROLL for (int c = 0; c < 2 * Vectors; ++c) {
          const Vector columns = Load(b + c * kLanes);
          SKIFF_UNROLL for (int p = 0; p < kPairs; ++p) Add(pairs[p], columns, squares[p][c]);
        }
      }
    });
    SKIFF_UNROLL for (int r = 0; r < Rows; ++r) {
      SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) {
        const Vector left = squares[r / 2][2 * v];
        const Vector right = squares[r / 2][2 * v + 1];
        sums[r * Vectors + v] = r % 2 == 0 ? hn::ConcatLowerLower(kFloats, right, left)
                                           : hn::ConcatUpperUpper(kFloats, right, left);
      }
    }
  }
};
#endif

#if HWY_TARGET != HWY_SCALAR
// The inner loop of Table::gemm_narrow, for as many columns as fill `Halves` half vectors.
template <typename MultiplyAdd, int Halves>
struct Narrow : MultiplyAdd {
  using Tag = typename MultiplyAdd::Tag;
  using T = hn::TFromD<Tag>;
  using Sum = hn::Vec<Tag>;
  static constexpr int RowsFor(int) { return kRegisters == 32 || Halves == 1 ? 8 : 4; }

  template <int Rows, int Vectors>
  static HWY_INLINE void Accumulate(const GemmArgs& args, int64_t row, Prefetcher prefetcher,
                                    Sum (&sums)[Rows * Vectors]) {
    const int64_t pitch = args.a_pitch;
    const T* b = static_cast<const T*>(args.b);
    Sum halves[Rows][Halves];
    SKIFF_UNROLL for (auto& line : halves) {
      SKIFF_UNROLL for (Sum& half : line) half = hn::Zero(Tag());
    }
    ForEachRun<T>(args, row, [&](const T* upper) SKIFF_INLINE {
      const T* lower = upper + (Rows > 4 ? 4 * pitch : 0);
      for (const T* end = upper + 2 * args.depth; upper != end;
           upper += 2, lower += 2, b += Halves * kLanes) {
        Opaque(upper);
        Opaque(lower);
        prefetcher.Fetch();
        Sum columns[Halves];
        SKIFF_UNROLL for (int h = 0; h < Halves; ++h) columns[h] = hn::Load(Tag(), b + h * kLanes);
        SKIFF_UNROLL for (int r = 0; r < Rows; ++r) {
          double pair = 0;
          __builtin_memcpy(&pair, (r < 4 ? upper : lower) + r % 4 * pitch, sizeof(pair));
          const Sum a = hn::BitCast(Tag(), hn::Set(hn::Repartition<double, Floats>(), pair));
          SKIFF_UNROLL for (int h = 0; h < Halves; ++h)
              MultiplyAdd::Add(a, columns[h], halves[r][h]);
        }
      }
    });
    SKIFF_UNROLL for (int r = 0; r < Rows; ++r) {
      SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) {
        const Sum low = halves[r][2 * v];
        const Sum high = halves[r][2 * v + 1 < Halves ? 2 * v + 1 : 2 * v];
        sums[r * Vectors + v] += hn::ConcatEven(Tag(), high, low) + hn::ConcatOdd(Tag(), high, low);
      }
    }
  }
};
#endif

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
// The inner loop of Table::gemm_paired, which adds three terms for two multiplications.
struct Paired {
  using Tag = Floats;
  static constexpr Scales kScales = Scales::kRowsAndColumns;
  static constexpr bool kHasOffsets = true;
  static constexpr int kVectors = kRegisters == 32 ? 3 : 2;
  static constexpr int RowsFor(int) { return kRegisters == 32 ? 7 : 4; }

  template <int Rows, int Vectors>
  static HWY_INLINE void Accumulate(const GemmArgs& args, int64_t row, Prefetcher prefetcher,
                                    Vector (&sums)[Rows * Vectors]) {
    const float* a = static_cast<const float*>(args.a) + row * kPairedPitch;
    const float* b = static_cast<const float*>(args.b);
    SKIFF_UNROLL for (int r = 0; r < Rows; ++r) {
      SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) {
        sums[r * Vectors + v] += Splat(args.row_offsets[row + r]);
      }
    }
    // The statements are volatile to keep their order, without which the compiler spills registers.
    for (const float* end = a + args.depth; a != end; ++a, b += 3 * Vectors * kLanes) {
      Opaque(a);
      Vector first[Vectors];
      Vector second[Vectors];
      SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) {
        first[v] = Load(b + v * kLanes);
        second[v] = Load(b + (Vectors + v) * kLanes);
      }
      SKIFF_UNROLL for (int i = 1; i < kVectors * kLanes / 16; ++i)
          __builtin_prefetch(prefetcher.next + i * 64, 0, 2);
      prefetcher.Fetch();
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
template <int Rows, int Vectors, int InWord = 1, typename Float, typename Visitor>
HWY_INLINE void ForTile(Float* at, int64_t pitch, int64_t columns, Visitor visit) {
  const auto with_last = [&]<typename Part>(const Part& last) SKIFF_INLINE {
    SKIFF_UNROLL for (int r = 0; r < Rows; ++r, at += pitch) {
      Opaque(at);
      SKIFF_UNROLL for (int v = 0; v + 1 < Vectors; ++v)
          visit(Typed<InWord, Whole>{{}}, at + v * kLanes / InWord, r * Vectors + v);
      visit(Typed<InWord, Part>{last}, at + (Vectors - 1) * kLanes / InWord,
            r * Vectors + Vectors - 1);
    }
  };
  if (kLanes == 1 || columns == Vectors * kLanes)
    with_last(Whole{});
  else
    with_last(Partial(columns - (Vectors - 1) * kLanes));
}

template <int Rows, int Vectors, bool IsWritten>
HWY_INLINE void PrefetchTile(const float* at, int64_t pitch, bool is_bf16) {
  for (int r = 0; r < Rows; ++r, at += pitch) {
    SKIFF_UNROLL for (int i = 0; i < Vectors * kLanes; i += 16) {
      if (kStoresBf16 && is_bf16 && 2 * i >= Vectors * kLanes) break;
      IsWritten ? PrefetchForWriting(at + i) : __builtin_prefetch(at + i);
    }
  }
}

// Computes one tile with the inner loop of `Method`, applies the epilogue and stores the tile.
template <typename Method, int Rows, int Vectors>
HWY_NOINLINE void Microkernel(const GemmArgs& args, int64_t row, Prefetcher prefetcher) {
  using Sum = hn::Vec<typename Method::Tag>;
  const RegisterEpilogue& epilogue = args.out.epilogue;
  float* out = args.out.data + row * args.out.pitch;
  if (args.is_target_cold) {
    PrefetchTile<Rows, Vectors, true>(out, args.out.pitch, args.out.is_bf16);
    if (epilogue.residual != nullptr && epilogue.residual != args.out.data)
      PrefetchTile<Rows, Vectors, false>(epilogue.residual + row * epilogue.residual_pitch,
                                         epilogue.residual_pitch, epilogue.is_residual_bf16);
  }

  const auto of_columns = [](const float* numbers, int v) SKIFF_INLINE {
    return numbers != nullptr ? Load(numbers + v * kLanes) : Zeros();
  };
  constexpr bool kIsScaled = Method::kScales != Scales::kNone;
  Sum products[Rows * Vectors];
  SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) {
    const Vector start = Method::kHasOffsets ? Load(args.column_offsets + v * kLanes)
                                             : of_columns(kIsScaled ? nullptr : args.bias, v);
    SKIFF_UNROLL for (int r = 0; r < Rows; ++r) {
      products[r * Vectors + v] = hn::BitCast(typename Method::Tag(), start);
    }
  }
  Method::template Accumulate<Rows, Vectors>(args, row, prefetcher, products);

  Vector sums[Rows * Vectors];
  SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) {
    const Vector shift = of_columns(kIsScaled ? args.bias : nullptr, v);
    SKIFF_UNROLL for (int r = 0; r < Rows; ++r) {
      Vector& sum = sums[r * Vectors + v];
      if constexpr (hwy::IsSame<Sum, Vector>())
        sum = products[r * Vectors + v];
      else
        sum = hn::ConvertTo(kFloats, products[r * Vectors + v]);
      if (Method::kScales == Scales::kRowsAndColumns) sum *= Splat(args.row_scales[row + r]);
      if (kIsScaled) sum = hn::MulAdd(sum, Load(args.column_scales + v * kLanes), shift);
    }
  }
  const auto add = [&](const auto& part, const float* from, int i)
                       SKIFF_INLINE { sums[i] += part.Load(from); };
  if (args.accumulate) ForTile<Rows, Vectors>(out, args.out.pitch, args.columns, add);
  if (args.gain != nullptr)
    ForTile<Rows, Vectors>(args.gain, 0, args.columns,
                           [&](const auto& part, const float* from, int i)
                               SKIFF_INLINE { sums[i] *= part.Load(from); });
  if (epilogue.residual != nullptr) {
    ForType<!kIsScaled>(epilogue.is_residual_bf16, [&]<int InWord>() SKIFF_INLINE {
      ForTile<Rows, Vectors, InWord>(epilogue.residual + row * epilogue.residual_pitch,
                                     epilogue.residual_pitch, args.columns, add);
    });
  }
  Activate(epilogue, sums);
  ForType<!kIsScaled>(args.out.is_bf16, [&]<int InWord>() SKIFF_INLINE {
    ForTile<Rows, Vectors, InWord>(out, args.out.pitch, args.columns,
                                   [&](const auto& part, float* to, int i)
                                       SKIFF_INLINE { part.Store(sums[i], to); });
  });
}

// Covers the rows of one panel with tiles.
template <typename Method, int Vectors>
void Panel(const GemmArgs& args) {
  constexpr int kRows = Method::RowsFor(Vectors);
  const int64_t iterations = args.runs * args.depth;
  const int64_t fetches = (args.rows + kRows - 1) / kRows * iterations;
  const int64_t stride =
      args.upcoming_bytes == 0 || fetches == 0 ? 0 : (args.upcoming_bytes + fetches - 1) / fetches;
  Prefetcher prefetcher{static_cast<const char*>(stride == 0 ? args.b : args.upcoming), stride};
  for (int64_t row = 0; row < args.rows; prefetcher.next += stride * iterations) {
    const int64_t left = args.rows - row;
    // The last eight rows make two tiles of four, which run at full rate, where a tall tile and a
    // short one would not.
    if (left >= kRows && (kRows % 4 == 0 || left != 8)) {
      Microkernel<Method, kRows, Vectors>(args, row, prefetcher);
      row += kRows;
    } else if (left >= 4) {
      Microkernel<Method, 4, Vectors>(args, row, prefetcher);
      row += 4;
    } else if (left >= 2) {
      Microkernel<Method, 2, Vectors>(args, row, prefetcher);
      row += 2;
    } else {
      Microkernel<Method, 1, Vectors>(args, row, prefetcher);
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

#if HWY_TARGET != HWY_SCALAR
template <typename MultiplyAdd>
void NarrowGemm(const GemmArgs& args) {
  if (args.columns <= kLanes / 2) return Panel<Narrow<MultiplyAdd, 1>, 1>(args);
  if (args.columns <= kLanes) return Panel<Narrow<MultiplyAdd, 2>, 1>(args);
  Panel<Narrow<MultiplyAdd, 3>, 2>(args);
}
#endif

}  // namespace

void AddGemm(Table& table, [[maybe_unused]] Features features) {
  table.panel_vectors = WordByWord<FloatMultiplyAdd>::kVectors;
  table.gemm = Gemm<WordByWord<FloatMultiplyAdd>>;
#if HWY_TARGET != HWY_SCALAR
  table.gemm_narrow = NarrowGemm<FloatMultiplyAdd>;
  table.gemm_grouped = Panel<Narrow<GroupedMultiplyAdd, 1>, 1>;
#endif
#if SKIFF_HAS_INT16_GEMM
  table.gemm_int16 =
      features.dot_product ? Gemm<WordByWord<Int16DotProduct>> : Gemm<WordByWord<Int16Pairs>>;
#endif
  table.bf16_iteration_words = HWY_ARCH_ARM_A64 ? 2 : 1;
#if HWY_ARCH_ARM_A64
  if (features.bf16_dot_product) table.gemm_bf16 = Gemm<TwoByTwo>;
#elif SKIFF_HAS_BF16_GEMM
  if (features.bf16_dot_product) table.gemm_bf16 = Gemm<WordByWord<Bf16DotProduct>>;
#endif
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  if (features.separate_adders) table.gemm_paired = Gemm<Paired>;
  table.paired_vectors = Paired::kVectors;
  table.paired_rows = Paired::RowsFor(Paired::kVectors);
#endif
}

}  // namespace skiff::cpu::kernels::SKIFF_ISA
