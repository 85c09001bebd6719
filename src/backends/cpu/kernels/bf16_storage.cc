// Kernels for tensors that are stored in bf16. This file is compiled only for AVX-512 and NEON.
#include "backends/cpu/kernels/simd.h"

namespace skiff::cpu::kernels::SKIFF_ISA {
namespace {

template <int From, int To>
void Convert(const MoveArgs& shared) {
  MoveArgs args = shared;
  // Dense rows are one long row, which has no partial vectors in between.
  if (args.in_pitch * From == args.columns && args.out_pitch * To == args.columns) {
    args.columns *= args.rows;
    args.rows = 1;
  }
  for (int64_t row = 0; row < args.rows; ++row) {
    const float* in = args.in + row * args.in_pitch;
    float* out = args.out + row * args.out_pitch;
    ForEachVector(args.columns, [&]<typename Part>(const Part& part, int64_t at) SKIFF_INLINE {
      Typed<To, Part>{part}.Store(Typed<From, Part>{part}.Load(in + at / From), out + at / To);
    });
  }
}

void Pad(const MoveArgs& shared) {
  const MoveArgs args = shared;
  for (int64_t row = 0; row < args.rows; ++row) {
    const float* in = args.in + row * args.in_pitch;
    float* out = args.out + row * args.out_pitch;
    ForEachVector(args.columns / 2, [&](const auto& part, int64_t at)
                                        SKIFF_INLINE { Store(part.Load(in + at), out + at); });
  }
}

template <bool IsMax>
void BlendSources(const BlendArgs args) {
  for (int64_t row = 0; row < args.rows; ++row) {
    ForEachVector(args.columns, [&](const auto& part, int64_t at) SKIFF_INLINE {
      Vector result = Splat(IsMax ? -__FLT_MAX__ : 0);
      for (int64_t i = 0; i < args.count; ++i) {
        const Vector x = part.LoadBf16(args.sources[i] + row * args.source_pitch + at / 2);
        result = IsMax ? AtLeast(result, x) : hn::MulAdd(x, Splat(args.weights[i]), result);
      }
      part.Store(result, args.out + row * args.out_pitch + at);
    });
  }
}

void Blend(const BlendArgs& args) {
  args.weights == nullptr ? BlendSources<true>(args) : BlendSources<false>(args);
}

// A few rows are summed at a time, so that memory is read nearly in order.
void SumColumns(const MoveArgs& shared) {
  constexpr int64_t kRows = 16;
  const MoveArgs args = shared;
  for (int64_t first = 0; first == 0 || first < args.rows; first += kRows) {
    ForEachVector(args.columns, [&](const auto& part, int64_t at) SKIFF_INLINE {
      Vector sum = Zeros();
      for (int64_t row = first; row < Least(args.rows, first + kRows); ++row)
        sum += part.LoadBf16(args.in + row * args.in_pitch + at / 2);
      part.Store(first == 0 ? sum : sum + part.Load(args.out + at), args.out + at);
    });
  }
}

}  // namespace

void AddBf16Storage(Bf16Kernels& kernels) {
  kernels = {Convert<2, 1>, Convert<1, 2>, Pad, Blend, SumColumns};
}

}  // namespace skiff::cpu::kernels::SKIFF_ISA
