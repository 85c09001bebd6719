// Kernels that reduce along a row or a column: softmax, LayerNorm, sums, maxima and argmax.
#include "backends/cpu/kernels/functions.h"
#include "backends/cpu/kernels/simd.h"

namespace skiff::cpu::kernels::SKIFF_ISA {
namespace {

constexpr float kInfinity = __builtin_inff();

// Folds a row into one vector with accumulate(partial result, elements). Lanes past the row's end
// hold `filler`. Four accumulators hide the latency of that operation.
template <typename Accumulate, typename Merge>
HWY_INLINE Vector Fold(const float* row, int64_t count, Vector start, Vector filler,
                       Accumulate accumulate, Merge merge) {
  Vector accumulators[4] = {start, start, start, start};
  int64_t at = 0;
  for (; at + 4 * kLanes <= count; at += 4 * kLanes) {
    SKIFF_UNROLL for (int i = 0; i < 4; ++i) accumulators[i] =
        accumulate(accumulators[i], Load(row + at + i * kLanes));
  }
  Vector result =
      merge(merge(accumulators[0], accumulators[1]), merge(accumulators[2], accumulators[3]));
  ForEachVector(count - at, [&](const auto& part, int64_t i) SKIFF_INLINE {
    result = accumulate(result, part.LoadOr(row + at + i, filler));
  });
  return result;
}

constexpr auto kAdd = [](Vector a, Vector b) SKIFF_INLINE { return a + b; };
constexpr auto kMax = [](Vector a, Vector b) SKIFF_INLINE { return hn::Max(a, b); };
constexpr auto kMaxOrNan = [](Vector a, Vector b) SKIFF_INLINE {
  return hn::IfThenElse(hn::IsNaN(b), b, AtLeast(a, b));
};

// These give their result in every lane.
HWY_INLINE Vector Sum(const float* row, int64_t count) {
  return hn::SumOfLanes(kFloats, Fold(row, count, Zeros(), Zeros(), kAdd, kAdd));
}

HWY_INLINE Vector SumOfSquares(const float* row, int64_t count, Vector center) {
  const auto accumulate = [&](Vector sum, Vector x)
                              SKIFF_INLINE { return hn::MulAdd(x - center, x - center, sum); };
  return hn::SumOfLanes(kFloats, Fold(row, count, Zeros(), center, accumulate, kAdd));
}

// Runs each phase on a few rows before the next phase. The operations on a short row each wait for
// the one before, and this way the waits of neighbouring rows overlap.
template <typename... Phases>
HWY_INLINE void ForEachRow(const MoveArgs args, Phases... phases) {
  constexpr int64_t kBatch = 8;
  const int64_t batch = args.columns <= 32 * kLanes ? kBatch : 1;
  for (int64_t first = 0; first < args.rows; first += batch) {
    Vector kept[kBatch][2];  // What a row's phases pass on.
    const auto run = [&](auto phase) SKIFF_INLINE {
      for (int64_t row = first; row < Least(args.rows, first + batch); ++row)
        phase(args.in + row * args.in_pitch, args.out + row * args.out_pitch, kept[row - first][0],
              kept[row - first][1]);
    };
    (run(phases), ...);
  }
}

void Softmax(const MoveArgs& args) {
  const int64_t count = args.columns;
  const Vector lowest = Splat(-kInfinity);
  ForEachRow(
      args,
      [=](const float* in, float*, Vector& top, Vector&) SKIFF_INLINE {
        top = hn::MaxOfLanes(kFloats, Fold(in, count, lowest, lowest, kMax, kMax));
      },
      [=](const float* in, float* out, Vector top, Vector& scale) SKIFF_INLINE {
        Vector total = Zeros();
        ForEachVector(count, [&](const auto& part, int64_t at) SKIFF_INLINE {
          const Vector power = Exp(part.LoadOr(in + at, lowest) - top);
          total += power;
          part.Store(power, out + at);
        });
        scale = Splat(1) / hn::SumOfLanes(kFloats, total);
      },
      [=](const float*, float* out, Vector, Vector scale) SKIFF_INLINE {
        ForEachVector(count, [&](const auto& part, int64_t at) SKIFF_INLINE {
          part.Store(part.Load(out + at) * scale, out + at);
        });
      });
}

void LayerNorm(const MoveArgs& args, float epsilon) {
  const int64_t count = args.columns;
  const Vector divisor = Splat(static_cast<float>(count));
  ForEachRow(
      args,
      [=](const float* in, float*, Vector& mean, Vector&)
          SKIFF_INLINE { mean = Sum(in, count) / divisor; },
      [=](const float* in, float*, Vector mean, Vector& scale) SKIFF_INLINE {
        scale = Splat(1) / hn::Sqrt(SumOfSquares(in, count, mean) / divisor + Splat(epsilon));
      },
      [=](const float* in, float* out, Vector mean, Vector scale) SKIFF_INLINE {
        ForEachVector(count, [&](const auto& part, int64_t at) SKIFF_INLINE {
          part.Store((part.Load(in + at) - mean) * scale, out + at);
        });
      });
}

void ReduceRows(const MoveArgs& args, bool max) {
  const Vector lowest = Splat(-kInfinity);
  for (int64_t row = 0; row < args.rows; ++row) {
    const float* in = args.in + row * args.in_pitch;
    float& out = args.out[row * args.out_pitch];
    if (max) {
      const Vector tops = Fold(in, args.columns, lowest, lowest, kMaxOrNan, kMaxOrNan);
      out = hn::AllFalse(kFloats, hn::IsNaN(tops)) ? hn::GetLane(hn::MaxOfLanes(kFloats, tops))
                                                   : __builtin_nanf("");
    } else {
      out = hn::GetLane(Sum(in, args.columns));
    }
  }
}

template <typename Merge>
HWY_INLINE void FoldColumns(const MoveArgs args, Vector start, Merge merge) {
  ForEachVector(args.columns, [&](const auto& part, int64_t at)
                                  SKIFF_INLINE { part.Store(start, args.out + at); });
  // A few rows at a time, so that memory is read nearly in order.
  constexpr int64_t kRows = 16;
  for (int64_t first = 0; first < args.rows; first += kRows) {
    const int64_t rows = Least(kRows, args.rows - first);
    ForEachVector(args.columns, [&](const auto& part, int64_t at) SKIFF_INLINE {
      const float* in = args.in + first * args.in_pitch + at;
      Vector result = start;
      for (int64_t row = 0; row < rows; ++row)
        result = merge(result, part.Load(in + row * args.in_pitch));
      part.Store(merge(part.Load(args.out + at), result), args.out + at);
    });
  }
}

void ReduceColumns(const MoveArgs& args, bool max) {
  if (max) return FoldColumns(args, Splat(-kInfinity), kMaxOrNan);
  FoldColumns(args, Zeros(), kAdd);
}

void ArgmaxColumns(const MoveArgs& shared, bool largest, int32_t* rows) {
  const MoveArgs args = shared;
  const auto is_above = [](Vector a, Vector b) SKIFF_INLINE {
    return hn::Or(a > b, hn::AndNot(hn::IsNaN(b), hn::IsNaN(a)));
  };
  ForEachVector(args.columns, [&](const auto& part, int64_t at) SKIFF_INLINE {
    Vector best = part.Load(args.in + at);
    auto best_row = hn::Zero(kWords);
    for (int64_t row = 1; row < args.rows; ++row) {
      const Vector x = part.Load(args.in + row * args.in_pitch + at);
      const auto wins = largest ? is_above(x, best) : is_above(best, x);
      best = hn::IfThenElse(wins, x, best);
      best_row = hn::IfThenElse(hn::RebindMask(kWords, wins),
                                hn::Set(kWords, static_cast<int32_t>(row)), best_row);
    }
    part.Store(best, args.out + at);
    hn::StoreU(best_row, kWords, rows + at);
  });
}

}  // namespace

void AddReductions(Table& table) {
  table.softmax = Softmax;
  table.layer_norm = LayerNorm;
  table.reduce_rows = ReduceRows;
  table.reduce_columns = ReduceColumns;
  table.argmax_columns = ArgmaxColumns;
}

}  // namespace skiff::cpu::kernels::SKIFF_ISA
