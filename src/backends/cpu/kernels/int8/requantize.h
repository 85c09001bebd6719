// Turns rows of sums into results. All int8 kernels end with this.
#pragma once

#include "backends/cpu/kernels/functions.h"
#include "backends/cpu/kernels/multiply_add.h"
#include "backends/cpu/kernels/simd.h"

namespace skiff::cpu::kernels::SKIFF_ISA {

inline constexpr int kPanelColumns = kInt8PanelVectors * kLanes;

#if HWY_ARCH_X86
using StoredBytes = hn::Repartition<uint8_t, Floats>;
#else
using StoredBytes = hn::Repartition<int8_t, Floats>;
#endif

HWY_INLINE Integers LoadWords(const void* from) {
  return hn::LoadU(kWords, static_cast<const int32_t*>(from));
}
HWY_INLINE void StoreWords(Integers x, void* to) {
  hn::StoreU(x, kWords, static_cast<int32_t*>(to));
}
// What an int8 tensor stores for a vector of zeros.
HWY_INLINE Integers ZeroPoints() {
  return hn::BitCast(kWords, hn::Set(StoredBytes(), kInt8ZeroPoint));
}

// Loads a vector of stored int8 as the integers that they stand for.
HWY_INLINE Integers LoadInt8(const float* words) {
  const hn::Rebind<int8_t, Floats> bytes;
  const auto stored = hn::LoadU(bytes, reinterpret_cast<const int8_t*>(words));
  return hn::PromoteTo(kWords, stored ^ hn::Set(bytes, static_cast<int8_t>(kInt8ZeroPoint)));
}

// Rounds and clamps four vectors, and packs them into one of stored int8. NaN becomes the lowest
// value.
class Packer {
 public:
  HWY_INLINE explicit Packer(const QuantizationParams& range)
      : float_bound_(Splat(HWY_ARCH_X86 ? range.high : range.low)),
        byte_bound_(hn::Set(Signed(), static_cast<int8_t>(HWY_ARCH_X86 ? range.low : range.high))) {
  }

#if HWY_ARCH_X86
  HWY_INLINE Vector operator()(Vector a, Vector b, Vector c, Vector d) const {
    // A conversion that overflows gives the lowest integer, so only the upper bound comes first.
    const auto whole = [&](Vector x) SKIFF_INLINE { return AtMost(x, float_bound_).raw; };
#if HWY_TARGET <= HWY_AVX3
    const auto pair = [&](Vector x, Vector y) SKIFF_INLINE {
      return _mm512_packs_epi32(_mm512_maskz_cvtps_epi32(0xffff, whole(x)),
                                _mm512_maskz_cvtps_epi32(0xffff, whole(y)));
    };
    const hn::Vec<Signed> mixed{_mm512_packs_epi16(pair(a, b), pair(c, d))};
    static constexpr int32_t kOrder[] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
#else
    const auto pair = [&](Vector x, Vector y) SKIFF_INLINE {
      return _mm256_packs_epi32(_mm256_cvtps_epi32(whole(x)), _mm256_cvtps_epi32(whole(y)));
    };
    const hn::Vec<Signed> mixed{_mm256_packs_epi16(pair(a, b), pair(c, d))};
    static constexpr int32_t kOrder[] = {0, 4, 1, 5, 2, 6, 3, 7};
#endif
    const Integers stored = hn::BitCast(kWords, hn::Max(mixed, byte_bound_)) ^ ZeroPoints();
    return hn::BitCast(kFloats, hn::TableLookupLanes(stored, hn::SetTableIndices(kWords, kOrder)));
  }
#else
  HWY_INLINE Vector operator()(Vector a, Vector b, Vector c, Vector d) const {
    const auto whole = [&](Vector x) SKIFF_INLINE {
      return vcvtnq_s32_f32(vmaxnmq_f32(x.raw, float_bound_.raw));
    };
    const auto pair = [&](Vector x, Vector y)
                          SKIFF_INLINE { return vqmovn_high_s32(vqmovn_s32(whole(x)), whole(y)); };
    const hn::Vec<Signed> bytes(vqmovn_high_s16(vqmovn_s16(pair(a, b)), pair(c, d)));
    return hn::BitCast(kFloats, hn::Min(bytes, byte_bound_));
  }
#endif

 private:
  using Signed = hn::Repartition<int8_t, Floats>;

  Vector float_bound_;
  hn::Vec<Signed> byte_bound_;
};

// The commonest kinds of work have loops of their own, whose constants all fit the registers. They
// store int8, and have no residual.
enum class Form { kAny, kLinear, kHardSwish };

HWY_INLINE Form FormOf(const Int8Target& target) {
  using Activation = Requantization::Activation;
  const Activation activation = target.requantization->activation;
  if (!target.out.holds_int8 || target.residual.data != nullptr) return Form::kAny;
  if (activation == Activation::kHardSwish) return Form::kHardSwish;
  return activation == Activation::kNone ? Form::kLinear : Form::kAny;
}

// Holds all that turns a row of a panel into results.
template <int Vectors, Form Known = Form::kAny>
class Requantizer {
 public:
  // A row may really be several that lie together, each of `period` columns.
  HWY_INLINE explicit Requantizer(const Int8Target& target, int64_t period = kPanelColumns)
      : how_(*target.requantization),
        residual_(target.residual),
        out_(target.out),
        is_whole_(target.columns == Vectors * kLanes),
        last_(target.columns - (Vectors - 1) * kLanes),
        words_((target.columns + 3) / 4),
        pack_(how_.quantization) {
    SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) {
      const auto load = [&](const float* numbers, bool is_padded) SKIFF_INLINE {
        const float* from = numbers + (v * kLanes & (period - 1));
        if (period >= kLanes) return is_padded ? Load(from) : LoadFloats(from, v);
        const auto half = hn::LoadU(hn::Half<Floats>(), numbers);
        return hn::Combine(kFloats, half, half);
      };
      const auto constant = [&](int64_t which) SKIFF_INLINE {
        return load(target.constants + which * how_.constants_pitch, true);
      };
      scales_[v] = constant(Requantization::kScale);
      biases_[v] = constant(Requantization::kBias);
      residual_scales_[v] = constant(Requantization::kResidualScale);
      alphas_[v] = constant(Requantization::kAlpha);
      betas_[v] = constant(Requantization::kBeta);
      shifts_[v] = constant(Requantization::kShift);
      if (target.gain == nullptr) continue;
      const Vector gain = load(target.gain, false);
      scales_[v] *= gain;
      biases_[v] *= gain;
    }
  }

  HWY_INLINE void FinishSums(const int32_t* sums, int64_t row) const {
    Vector x[Vectors];
    SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) x[v] =
        hn::ConvertTo(kFloats, LoadWords(sums + v * kLanes));
    Finish(x, row);
  }

  // Here each vector of sums has only half a vector of columns.
  HWY_INLINE void FinishHalves(const int32_t* sums, int64_t row) const {
    const hn::Half<Words> half;
    Vector x[Vectors];
    SKIFF_UNROLL for (int v = 0; v < Vectors; ++v, sums += 2 * kLanes) x[v] = hn::ConvertTo(
        kFloats, hn::Combine(kWords, hn::LoadU(half, sums + kLanes), hn::LoadU(half, sums)));
    Finish(x, row);
  }

  HWY_INLINE void Read(const TypedRows& rows, int64_t row, Vector (&x)[Vectors]) const {
    const float* in = rows.data + row * rows.pitch;
    if (rows.holds_int8) {
      SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) x[v] =
          hn::ConvertTo(kFloats, LoadInt8(in + v * kLanes / 4));
    } else {
      SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) x[v] = LoadFloats(in + v * kLanes, v);
    }
  }

  HWY_INLINE void Finish(Vector (&x)[Vectors], int64_t row) const {
    SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) x[v] = hn::MulAdd(x[v], scales_[v], biases_[v]);
    if (Known != Form::kAny || residual_.data == nullptr) {
      Activate(x);
    } else {
      if (!how_.adds_residual_last) AddResidual(x, row);
      Activate(x);
      if (how_.adds_residual_last) AddResidual(x, row);
    }
    float* out = out_.data + row * out_.pitch;
    if (Known != Form::kAny || HWY_LIKELY(out_.holds_int8)) {
      const Vector bytes = pack_(x[0], x[1 % Vectors], x[2 % Vectors], x[3 % Vectors]);
      return Vectors == kInt8PanelVectors && is_whole_ ? Store(bytes, out)
                                                       : words_.Store(bytes, out);
    }
    if (how_.rounds) {
      const QuantizationParams& range = how_.quantization;
      SKIFF_UNROLL for (Vector& y : x) y =
          hn::Round(AtMost(AtLeast(y, Splat(range.low)), Splat(range.high))) * Splat(range.scale);
    }
    SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) {
      v + 1 < Vectors || is_whole_ ? Store(x[v], out + v * kLanes)
                                   : last_.Store(x[v], out + v * kLanes);
    }
  }

 private:
  HWY_INLINE Vector LoadFloats(const float* from, int v) const {
    return v + 1 < Vectors || is_whole_ ? Load(from) : last_.Load(from);
  }

  HWY_INLINE void AddResidual(Vector (&x)[Vectors], int64_t row) const {
    Vector residual[Vectors];
    Read(residual_, row, residual);
    SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) x[v] =
        hn::MulAdd(residual[v], residual_scales_[v], x[v]);
  }

  HWY_INLINE void Activate(Vector (&x)[Vectors]) const {
    using Activation = Requantization::Activation;
    if (Known == Form::kLinear || (Known == Form::kAny && how_.activation == Activation::kNone))
      return;
    const auto apply = [&](auto function) SKIFF_INLINE {
      SKIFF_UNROLL for (int v = 0; v < Vectors; ++v) x[v] =
          function(x[v], alphas_[v], betas_[v], shifts_[v]);
    };
    if (Known == Form::kHardSwish || how_.activation == Activation::kHardSwish) {
      apply([](Vector y, Vector alpha, Vector beta, Vector shift)
                SKIFF_INLINE { return hn::MulAdd(y, HardSigmoid(y, alpha, beta), shift); });
    } else if (how_.activation == Activation::kClamp) {
      apply([](Vector y, Vector alpha, Vector beta, Vector shift)
                SKIFF_INLINE { return AtMost(AtLeast(y, alpha), beta) + shift; });
    } else if (how_.activation == Activation::kSwish) {
      apply([](Vector y, Vector alpha, Vector, Vector shift)
                SKIFF_INLINE { return Gated(y, y * alpha) + shift; });
    } else {
      apply([](Vector y, Vector alpha, Vector beta, Vector shift)
                SKIFF_INLINE { return hn::MulAdd(Gelu(y * alpha), beta, shift); });
    }
  }

  Requantization how_;
  TypedRows residual_;
  TypedRows out_;
  bool is_whole_;
  Partial last_;
  Partial words_;
  Packer pack_;
  Vector scales_[Vectors];
  Vector biases_[Vectors];
  Vector residual_scales_[Vectors];
  Vector alphas_[Vectors];
  Vector betas_[Vectors];
  Vector shifts_[Vectors];
};

// Calls visit<Vectors>() with the number of vectors that so many columns of a panel take.
template <int Most = kInt8PanelVectors, typename Visitor>
HWY_INLINE void WithVectors(int64_t columns, Visitor visit) {
  if constexpr (Most > 1) {
    if (columns <= (Most - 1) * kLanes) return WithVectors<Most - 1>(columns, visit);
  }
  visit.template operator()<Most>();
}

// Returns the target from this row and column on, for at most a panel.
HWY_INLINE Int8Target PanelOf(Int8Target target, int64_t row, int64_t column) {
  const auto advance = [&](TypedRows& rows) SKIFF_INLINE {
    if (rows.data != nullptr)
      rows.data += row * rows.pitch + (rows.holds_int8 ? column / 4 : column);
  };
  advance(target.out);
  advance(target.residual);
  target.constants += column;
  if (target.gain != nullptr) target.gain += column;
  target.columns = Least(kPanelColumns, target.columns - column);
  return target;
}

HWY_INLINE void PrefetchRow(const Int8Target& target, int64_t row) {
  const auto fetch = [&](const TypedRows& rows) SKIFF_INLINE {
    const float* at = rows.data + row * rows.pitch;
    __builtin_prefetch(at);
    SKIFF_UNROLL for (int i = 16; i < kPanelColumns; i += 16) {
      if (!rows.holds_int8 && i < target.columns) __builtin_prefetch(at + i);
    }
  };
  fetch(target.out);
  if (target.residual.data != nullptr) fetch(target.residual);
}

// Makes `count` rows of a panel from `first` on, from rows of sums that are padded to whole
// vectors.
void FinishSums(const Int8Target& target, int64_t first, int64_t count, const int32_t* sums);

}  // namespace skiff::cpu::kernels::SKIFF_ISA
