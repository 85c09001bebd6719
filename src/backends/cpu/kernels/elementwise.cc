// Kernels that treat each column alike: elementwise functions, blends of rows, copies and
// transposes.
#include "backends/cpu/kernels/functions.h"
#include "backends/cpu/kernels/simd.h"

namespace skiff::cpu::kernels::SKIFF_ISA {
namespace {

// Calls visit(part, row, column) for each vector of a block.
template <typename Visitor>
HWY_INLINE void ForBlock(int64_t rows, int64_t columns, Visitor visit) {
  for (int64_t row = 0; row < rows; ++row) {
    ForEachVector(columns,
                  [&](const auto& part, int64_t column) SKIFF_INLINE { visit(part, row, column); });
  }
}

template <typename Part>
HWY_INLINE Vector Read(const Block& block, const Part& part, int64_t row, int64_t column) {
  const float* at = block.data + row * block.pitch;
  return block.is_scalar ? Splat(*at) : part.Load(at + column);
}

// The arguments are copied, or each store would make the compiler read them again.
template <typename Function>
HWY_NOINLINE void Unary(const ApplyArgs args, Function function) {
  ForBlock(args.rows, args.columns,
           [&](const auto& part, int64_t row, int64_t column) SKIFF_INLINE {
             part.Store(function(Read(args.x, part, row, column)),
                        args.out + row * args.out_pitch + column);
           });
}

template <typename Function>
HWY_NOINLINE void Binary(const ApplyArgs args, Function function) {
  ForBlock(args.rows, args.columns,
           [&](const auto& part, int64_t row, int64_t column) SKIFF_INLINE {
             const Vector result =
                 function(Read(args.x, part, row, column), Read(args.operand, part, row, column));
             part.Store(result, args.out + row * args.out_pitch + column);
           });
}

HWY_NOINLINE void ClampedAffine(const ApplyArgs args) {
  const Vector low = Splat(args.function->alpha);
  const Vector high = Splat(args.function->beta);
  ForBlock(args.rows, args.columns,
           [&](const auto& part, int64_t row, int64_t column) SKIFF_INLINE {
             const auto read = [&](const Block& block)
                                   SKIFF_INLINE { return Read(block, part, row, column); };
             const Vector sum = hn::MulAdd(read(args.x), read(args.operand), read(args.addend));
             part.Store(AtMost(AtLeast(sum, low), high), args.out + row * args.out_pitch + column);
           });
}

void Apply(const ApplyArgs& args) {
  if (args.quantization != nullptr) {
    return Unary(args,
                 [r = *args.quantization](Vector x) SKIFF_INLINE { return FakeQuantized(x, r); });
  }
  if (args.addend.data != nullptr) return ClampedAffine(args);
  const Vector a = Splat(args.function->alpha);
  const Vector b = Splat(args.function->beta);
#define SKIFF_UNARY(fn, formula) \
  case ir::Fn::fn:               \
    return Unary(args, [=](Vector x) SKIFF_INLINE { return formula; })
#define SKIFF_BINARY(fn, formula) \
  case ir::Fn::fn:                \
    return Binary(args, [](Vector x, Vector y) SKIFF_INLINE { return formula; })
  switch (args.function->fn) {
    SKIFF_UNARY(kAbs, hn::Abs(x));
    SKIFF_UNARY(kCeil, hn::Ceil(x));
    SKIFF_UNARY(kClamp, AtMost(AtLeast(x, a), b));
    SKIFF_UNARY(kExp, Exp<1>(x) * Splat(2));
    SKIFF_UNARY(kFloor, hn::Floor(x));
    SKIFF_UNARY(kGelu, Gelu(x));
    // (1 + tanh(u)) / 2 = sigmoid(2 * u)
    SKIFF_UNARY(kGeluTanh, Gated(x, Polynomial(hn::Mul(x, x), 1.59576912F, 0.0713548163F) * x));
    SKIFF_UNARY(kHardSigmoid, HardSigmoid(x, a, b));
    SKIFF_UNARY(kHardSwish, HardSigmoid(x, a, b) * x);
    SKIFF_UNARY(kLeakyRelu, hn::IfThenElse(x < Zeros(), hn::Mul(x, a), x));
    SKIFF_UNARY(kQuantize, hn::Round(AtMost(AtLeast(hn::Mul(x, a), Splat(-128)), Splat(127))) * b);
    SKIFF_UNARY(kRoundEven, hn::Round(x));
    SKIFF_UNARY(kSigmoid, Gated(Splat(1), x));
    SKIFF_UNARY(kSqrt, hn::Sqrt(x));
    SKIFF_UNARY(kSwish, Gated(x, hn::Mul(x, a)));
    SKIFF_UNARY(kTanh, Tanh(x));
    SKIFF_BINARY(kAdd, hn::Add(x, y));
    SKIFF_BINARY(kSub, hn::Sub(x, y));
    SKIFF_BINARY(kMul, hn::Mul(x, y));
    SKIFF_BINARY(kDiv, hn::Div(x, y));
    SKIFF_BINARY(kMax, hn::IfThenElse(hn::IsNaN(y), y, AtLeast(x, y)));
    SKIFF_BINARY(kMin, hn::IfThenElse(hn::IsNaN(y), y, AtMost(x, y)));
    SKIFF_BINARY(kPRelu, hn::IfThenElse(x < Zeros(), hn::Mul(x, y), x));
    SKIFF_CASES_NOT_FUSABLE
    __builtin_trap();
  }
}

// If Count is not 0, it is the number of sources, whose addresses then stay in registers.
template <int Count, bool IsMax>
void BlendSources(const BlendArgs args) {
  const float* sources[Count + 1] = {};
  SKIFF_UNROLL for (int i = 0; i < Count; ++i) sources[i] = args.sources[i];
  ForBlock(args.rows, args.columns,
           [&](const auto& part, int64_t row, int64_t column) SKIFF_INLINE {
             const int64_t at = row * args.source_pitch + column;
             Vector result = Splat(IsMax ? -__FLT_MAX__ : 0);
             const auto add = [&](const float* source, int64_t i) SKIFF_INLINE {
               result = IsMax ? AtLeast(result, part.Load(source + at))
                              : hn::MulAdd(part.Load(source + at), Splat(args.weights[i]), result);
             };
             SKIFF_UNROLL for (int i = 0; i < Count; ++i) add(sources[i], i);
             for (int64_t i = 0; Count == 0 && i < args.count; ++i) add(args.sources[i], i);
             part.Store(result, args.out + row * args.out_pitch + column);
           });
}

void Blend(const BlendArgs& args) {
  const bool is_max = args.weights == nullptr;
  if (args.count == 2) return is_max ? BlendSources<2, true>(args) : BlendSources<2, false>(args);
  if (args.count == 3) return is_max ? BlendSources<3, true>(args) : BlendSources<3, false>(args);
  is_max ? BlendSources<0, true>(args) : BlendSources<0, false>(args);
}

void Resample(const MoveArgs& shared, const int32_t* starts, const Tap* taps) {
  const MoveArgs args = shared;
  ForBlock(args.rows, args.columns,
           [&](const auto& part, int64_t row, int64_t column) SKIFF_INLINE {
             Vector sum = Zeros();
             for (const Tap* tap = taps + starts[row]; tap != taps + starts[row + 1]; ++tap)
               sum = hn::MulAdd(part.Load(args.in + tap->row * args.in_pitch + column),
                                Splat(tap->weight), sum);
             part.Store(sum, args.out + row * args.out_pitch + column);
           });
}

template <int Columns>
void CopyShortRows(const MoveArgs args) {
  for (int64_t row = 0; row < args.rows; ++row) {
    __builtin_memcpy(args.out + row * args.out_pitch, args.in + row * args.in_pitch,
                     Columns * sizeof(float));
  }
}

void Copy(const MoveArgs& shared) {
  const MoveArgs args = shared;
  // A masked store that overlaps the one before it is several times slower than these.
  if (args.columns == 1) return CopyShortRows<1>(args);
  if (args.columns == 2) return CopyShortRows<2>(args);
  if (args.columns == 4) return CopyShortRows<4>(args);
  if (args.columns == 8) return CopyShortRows<8>(args);
  ForBlock(args.rows, args.columns,
           [&](const auto& part, int64_t row, int64_t column) SKIFF_INLINE {
             part.Store(part.Load(args.in + row * args.in_pitch + column),
                        args.out + row * args.out_pitch + column);
           });
}

void TransposeCells(const MoveArgs& args, int64_t first_row, int64_t last_row,
                    int64_t first_column) {
  for (int64_t column = first_column; column < args.columns; ++column) {
    for (int64_t row = first_row; row < last_row; ++row)
      args.out[column * args.out_pitch + row] = args.in[row * args.in_pitch + column];
  }
}

// Transposes a square of kLanes a side, in log2(kLanes) rounds that each split even from odd lanes.
HWY_INLINE void TransposeSquare(const float* in, int64_t in_pitch, float* out, int64_t out_pitch) {
  Vector rows[kLanes];
  SKIFF_UNROLL for (int i = 0; i < kLanes; ++i) rows[i] = Load(in + i * in_pitch);
#if HWY_TARGET != HWY_SCALAR
  SKIFF_UNROLL for (int round = 1; round < kLanes; round *= 2) {
    Vector next[kLanes];
    SKIFF_UNROLL for (int i = 0; i < kLanes / 2; ++i) {
      next[i] = hn::ConcatEven(kFloats, rows[2 * i + 1], rows[2 * i]);
      next[i + kLanes / 2] = hn::ConcatOdd(kFloats, rows[2 * i + 1], rows[2 * i]);
    }
    SKIFF_UNROLL for (int i = 0; i < kLanes; ++i) rows[i] = next[i];
  }
#endif
  SKIFF_UNROLL for (int i = 0; i < kLanes; ++i) Store(rows[i], out + i * out_pitch);
}

void Transpose(const MoveArgs& shared) {
  const MoveArgs args = shared;
  if (args.rows == 3 && args.out_pitch == 3) {  // The planes of a colour image.
    int64_t column = 0;
    for (; column + kLanes <= args.columns; column += kLanes) {
      const float* in = args.in + column;
      hn::StoreInterleaved3(Load(in), Load(in + args.in_pitch), Load(in + 2 * args.in_pitch),
                            kFloats, args.out + 3 * column);
    }
    return TransposeCells(args, 0, 3, column);
  }
  if (args.rows < kLanes || args.columns < kLanes) return TransposeCells(args, 0, args.rows, 0);
  // The last square of each side overlaps the one before it.
  for (int64_t next_row = 0; next_row < args.rows; next_row += kLanes) {
    const int64_t row = Least(next_row, args.rows - kLanes);
    for (int64_t next_column = 0; next_column < args.columns; next_column += kLanes) {
      const int64_t column = Least(next_column, args.columns - kLanes);
      TransposeSquare(args.in + row * args.in_pitch + column, args.in_pitch,
                      args.out + column * args.out_pitch + row, args.out_pitch);
    }
  }
}

}  // namespace

void AddElementwise(Table& table) {
  table.apply = Apply;
  table.blend = Blend;
  table.resample = Resample;
  table.copy = Copy;
  table.transpose = Transpose;
}

}  // namespace skiff::cpu::kernels::SKIFF_ISA
