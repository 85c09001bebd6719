// Depthwise convolution: a vector of channels by a run of output cells. Each input cell is loaded
// once for all the outputs of the run that see it.
#include "backends/cpu/kernels/simd.h"

namespace skiff::cpu::kernels::SKIFF_ISA {
namespace {

constexpr int kCells = 8;

// With IsEdge, the run may reach outside the image.
template <int Width, int Stride, bool IsEdge>
HWY_NOINLINE void Run(const DepthwiseArgs& args, int64_t first) {
  constexpr int kSpan = (kCells - 1) * Stride + Width;
  const int64_t left = first * Stride - args.pad_left;
  const int64_t pitch = args.in_pitch;
  const int64_t count = IsEdge ? Least(kCells, args.out_width - first) : kCells;
  uint32_t inside = 0;
  if (IsEdge) {
    for (int i = 0; i < kSpan; ++i)
      inside |= static_cast<uint32_t>(left + i >= 0 && left + i < args.in_width) << i;
  }
  ForEachVector(args.channels, [&](const auto& part, int64_t channel) SKIFF_INLINE {
    Vector sums[kCells];
    SKIFF_UNROLL for (Vector& sum : sums) sum = Load(args.bias + channel);
    const float* weights = args.weights + channel * args.taps;
    for (int64_t row = 0; row < args.row_count; ++row, weights += Width * kLanes) {
      Vector taps[Width];
      SKIFF_UNROLL for (int k = 0; k < Width; ++k) taps[k] = Load(weights + k * kLanes);
      const float* in = args.rows[row] + left * pitch + channel;
      SKIFF_UNROLL for (int i = 0; i < kSpan; ++i, in += pitch) {
        Opaque(in);
        if (IsEdge && (inside >> i & 1) == 0) continue;
        Vector x = part.Load(in);
        SKIFF_UNROLL for (int cell = 0; cell < kCells; ++cell) {
          const int k = i - cell * Stride;
          if (k >= 0 && k < Width) sums[cell] = hn::MulAdd(x, taps[k], sums[cell]);
        }
      }
    }
    StoreCells(args.out, first, count, channel, part, sums);
  });
}

template <int Width, int Stride>
void Row(const DepthwiseArgs& args) {
  for (int64_t first = 0; first < args.out_width; first += kCells) {
    const int64_t left = first * Stride - args.pad_left;
    if (left >= 0 && left + (kCells - 1) * Stride + Width <= args.in_width &&
        first + kCells <= args.out_width) {
      Run<Width, Stride, false>(args, first);
    } else {
      Run<Width, Stride, true>(args, first);
    }
  }
}

void AnyRow(const DepthwiseArgs& args) {
  for (int64_t first = 0; first < args.out_width; first += kCells) {
    ForEachVector(args.channels, [&](const auto& part, int64_t channel) SKIFF_INLINE {
      Vector sums[kCells];
      SKIFF_UNROLL for (Vector& sum : sums) sum = Load(args.bias + channel);
      const float* weights = args.weights + channel * args.taps;
      for (int64_t row = 0; row < args.row_count; ++row) {
        for (int64_t k = 0; k < args.kernel_width; ++k, weights += kLanes) {
          const Vector tap = Load(weights);
          int64_t x = first * args.stride - args.pad_left + k * args.dilation;
          SKIFF_UNROLL for (int cell = 0; cell < kCells; ++cell, x += args.stride) {
            if (x < 0 || x >= args.in_width) continue;
            sums[cell] = hn::MulAdd(part.Load(args.rows[row] + x * args.in_pitch + channel), tap,
                                    sums[cell]);
          }
        }
      }
      StoreCells(args.out, first, args.out_width - first, channel, part, sums);
    });
  }
}

void Depthwise(const DepthwiseArgs& args) {
  const auto is = [&](int width, int stride) {
    return args.kernel_width == width && args.stride == stride && args.dilation == 1;
  };
  if (is(3, 1)) return Row<3, 1>(args);
  if (is(3, 2)) return Row<3, 2>(args);
  if (is(5, 1)) return Row<5, 1>(args);
  if (is(5, 2)) return Row<5, 2>(args);
  if (is(7, 1)) return Row<7, 1>(args);
  AnyRow(args);
}

}  // namespace

void AddDepthwise(Table& table) { table.depthwise = Depthwise; }

}  // namespace skiff::cpu::kernels::SKIFF_ISA
