// The int8 kernels that multiply nothing: they requantise, quantise, sum and pool rows.
#include "backends/cpu/kernels/int8/requantize.h"

namespace skiff::cpu::kernels::SKIFF_ISA {
namespace {

template <int Vectors, Form Known>
HWY_NOINLINE void FinishRowsOf(const Int8Target& target, int64_t first, int64_t count,
                               const int32_t* sums, int64_t period) {
  const Requantizer<Vectors, Known> requantizer(target, period);
  for (int64_t row = first; row < first + count; ++row, sums += Vectors * kLanes)
    requantizer.FinishSums(sums, row);
}

template <int Vectors>
HWY_INLINE void FinishRows(const Int8Target& target, int64_t first, int64_t count,
                           const int32_t* sums, int64_t period = kPanelColumns) {
  const Form form = FormOf(target);
  const auto finish = form == Form::kLinear      ? FinishRowsOf<Vectors, Form::kLinear>
                      : form == Form::kHardSwish ? FinishRowsOf<Vectors, Form::kHardSwish>
                                                 : FinishRowsOf<Vectors, Form::kAny>;
  finish(target, first, count, sums, period);
}

HWY_NOINLINE void FinishHalves(const Int8Target& target, int64_t count, const int32_t* sums) {
  const Requantizer<kInt8PanelVectors> requantizer(target, kLanes / 2);
  for (int64_t row = 0; row < count; ++row, sums += 2 * kPanelColumns)
    requantizer.FinishHalves(sums, row);
}

void Requantize(const TypedRows& in, int64_t rows, const Int8Target& target) {
  // A few rows at a time, so that memory is read nearly in order.
  constexpr int64_t kRows = 32;
  for (int64_t first = 0; first < rows; first += kRows) {
    for (int64_t column = 0; column < target.columns; column += kPanelColumns) {
      const Int8Target panel = PanelOf(target, first, column);
      TypedRows source = in;
      source.data += first * in.pitch + (in.holds_int8 ? column / 4 : column);
      WithVectors(panel.columns, [&]<int Vectors>() SKIFF_INLINE {
        const Requantizer<Vectors> requantizer(panel);
        for (int64_t row = 0; row < Least(kRows, rows - first); ++row) {
          Vector x[Vectors];
          requantizer.Read(source, row, x);
          requantizer.Finish(x, row);
        }
      });
    }
  }
}

void Quantize(const TypedRows& in, const TypedRows& out, int64_t rows, int64_t columns,
              const QuantizationParams& quantization) {
  const Packer pack(quantization);
  const Vector factor = Splat(quantization.inverse_scale);
  if (in.pitch == columns && 4 * out.pitch == columns) {
    columns *= rows;
    rows = 1;
  }
  const int64_t whole = columns / kPanelColumns * kPanelColumns;
  const int64_t rest = columns - whole;
  const Partial last(rest % kLanes);
  const Partial words((rest + 3) / 4);
  for (int64_t row = 0; row < rows; ++row) {
    const float* from = in.data + row * in.pitch;
    float* to = out.data + row * out.pitch;
    for (const float* end = from + whole; from != end; from += kPanelColumns, to += kLanes) {
      const auto part = [&](int v) SKIFF_INLINE { return Load(from + v * kLanes) * factor; };
      Store(pack(part(0), part(1), part(2), part(3)), to);
    }
    if (rest == 0) continue;
    const auto part = [&](int v) SKIFF_INLINE {
      if (rest <= v * kLanes) return Zeros();
      return (rest >= (v + 1) * kLanes ? Load(from + v * kLanes) : last.Load(from + v * kLanes)) *
             factor;
    };
    words.Store(pack(part(0), part(1), part(2), part(3)), to);
  }
}

void Widen(const TypedRows& in, float* out, int64_t rows, int64_t words) {
  const hn::Repartition<int16_t, Floats> wide;
  const hn::Rebind<uint8_t, decltype(wide)> narrow;
  const float* from = in.data;
  const int64_t pitch = in.pitch;
  if (pitch == words) {
    words *= rows;
    rows = 1;
  }
  for (; rows > 0; --rows, from += pitch, out += 2 * words) {
    ForEachVector(2 * words, [&](const auto& part, int64_t at) SKIFF_INLINE {
      const auto bytes = hn::LoadU(narrow, reinterpret_cast<const uint8_t*>(from) + 2 * at);
      part.Store(hn::BitCast(kFloats, hn::PromoteTo(wide, bytes)), out + at);
    });
  }
}

void QuantizePlanes(const TypedRows& in, float* out, int64_t planes, int64_t columns,
                    const QuantizationParams& shared) {
  // The rows of a plane follow each other, so this many floats on is what a later call reads.
  constexpr int64_t kFetchDistance = 1024;
  const QuantizationParams quantization = shared;
  const TypedRows source = in;
  ForEachVector(columns, [&](const auto& part, int64_t at) SKIFF_INLINE {
    Integers words = hn::Zero(kWords);
    for (int64_t plane = planes - 1; plane >= 0; --plane) {
      __builtin_prefetch(source.data + plane * source.pitch + at + kFetchDistance, 0, 2);
      const Vector x = part.Load(source.data + plane * source.pitch + at);
      const Vector multiple =
          hn::Min(hn::Max(x * Splat(quantization.inverse_scale), Splat(quantization.low)),
                  Splat(quantization.high));
      words = hn::ShiftLeft<8>(words) |
              (hn::BitCast(kWords, multiple + Splat(kToInteger)) & hn::Set(kWords, 0xff));
    }
    part.Store(hn::BitCast(kFloats, words ^ ZeroPoints()), out + at);
  });
}

void SumColumns(const TypedRows& in, float* out, int64_t rows, int64_t columns, float scale) {
  ForEachVector(columns,
                [&](const auto& part, int64_t at) SKIFF_INLINE { part.Store(Zeros(), out + at); });
  // A few rows at a time, so that memory is read nearly in order.
  constexpr int64_t kRows = 64;
  for (int64_t first = 0; first < rows; first += kRows) {
    ForEachVector(columns, [&](const auto& part, int64_t at) SKIFF_INLINE {
      Integers sum = hn::Zero(kWords);
      for (int64_t row = first; row < Least(rows, first + kRows); ++row)
        sum += LoadInt8(in.data + row * in.pitch + at / 4);
      part.Store(part.Load(out + at) + hn::ConvertTo(kFloats, sum), out + at);
    });
  }
  ForEachVector(columns, [&](const auto& part, int64_t at) SKIFF_INLINE {
    part.Store(part.Load(out + at) * Splat(scale), out + at);
  });
}

void Maximum(const float* const* sources, int64_t count, int64_t source_pitch,
             const TypedRows& shared, int64_t rows, int64_t words) {
  const TypedRows out = shared;
  for (int64_t row = 0; row < rows; ++row) {
    ForEachVector(words, [&](const auto& part, int64_t at) SKIFF_INLINE {
      auto most = hn::Set(StoredBytes(), INT8_MIN + kInt8ZeroPoint);
      for (int64_t i = 0; i < count; ++i) {
        most = hn::Max(most,
                       hn::BitCast(StoredBytes(), LoadWords(sources[i] + row * source_pitch + at)));
      }
      part.Store(hn::BitCast(kFloats, most), out.data + row * out.pitch + at);
    });
  }
}

}  // namespace

void FinishSums(const Int8Target& target, int64_t first, int64_t count, const int32_t* sums) {
  const auto is_dense = [&](const TypedRows& rows) {
    return rows.data == nullptr || rows.pitch * (rows.holds_int8 ? 4 : 1) == target.columns;
  };
  // Short rows that follow each other without a gap are packed and stored together.
  const int64_t period = target.columns;
  if ((period == kLanes / 2 || period == kLanes || period == 2 * kLanes) && is_dense(target.out) &&
      is_dense(target.residual)) {
    const int shift = period < kLanes ? 3 : period == kLanes ? 2 : 1;
    const int64_t together = int64_t{1} << shift;
    const int64_t joined = count >> shift;
    Int8Target wide = PanelOf(target, first, 0);
    wide.columns = kPanelColumns;
    wide.out.pitch *= together;
    wide.residual.pitch *= together;
    period < kLanes ? FinishHalves(wide, joined, sums)
                    : FinishRows<kInt8PanelVectors>(wide, 0, joined, sums, period);
    first += joined * together;
    count -= joined * together;
    sums += joined * kPanelColumns * (period < kLanes ? 2 : 1);
    if (count == 0) return;
  }
  WithVectors(target.columns,
              [&]<int Vectors>() SKIFF_INLINE { FinishRows<Vectors>(target, first, count, sums); });
}

void AddInt8Rows(Int8Kernels& kernels) {
  kernels.requantize = Requantize;
  kernels.quantize = Quantize;
  kernels.widen = Widen;
  kernels.quantize_planes = QuantizePlanes;
  kernels.sum_columns = SumColumns;
  kernels.maximum = Maximum;
}

}  // namespace skiff::cpu::kernels::SKIFF_ISA
