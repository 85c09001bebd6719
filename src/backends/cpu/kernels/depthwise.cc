// The depthwise microkernel. It keeps one vector of channels for a run of output cells, of one or
// two rows, in registers. Each input cell is loaded once for all the outputs of the run that see
// it.
#include "backends/cpu/kernels/simd.h"

namespace skiff::cpu::kernels::SKIFF_ISA {
namespace {

constexpr int kCells = 8;
// Prefetching aims this many floats beyond the next run. With few channels, the next run itself is
// too near to hide the latency of memory.
constexpr int kFetchDistance = 512;

// A run of cells along one input row. With IsEdge, it may reach outside the image.
template <int Width, int Stride, bool IsEdge>
struct Sweep {
  static constexpr int kSpan = (kCells - 1) * Stride + Width;

  // Adds the row at `in` to the output rows from First to Last, each under its own `weights`.
  template <int First, int Last, int Rows, typename Part>
  HWY_INLINE void Add(const Part& part, const float* in, const float* const (&weights)[2],
                      Vector (&sums)[Rows][kCells]) const {
    Vector taps[Rows][Width];
    SKIFF_UNROLL for (int r = First; r <= Last; ++r) {
      SKIFF_UNROLL for (int k = 0; k < Width; ++k) taps[r][k] = Load(weights[r] + k * kLanes);
    }
    SKIFF_UNROLL for (int i = 0; i < kSpan; ++i, in += pitch) {
      Opaque(in);
      if (IsEdge && (inside >> i & 1) == 0) continue;
      const Vector x = part.Load(in);
      SKIFF_UNROLL for (int r = First; r <= Last; ++r) {
        SKIFF_UNROLL for (int cell = 0; cell < kCells; ++cell) {
          const int k = i - cell * Stride;
          if (k >= 0 && k < Width) sums[r][cell] = hn::MulAdd(x, taps[r][k], sums[r][cell]);
        }
      }
    }
  }

  int64_t pitch;
  uint32_t inside;  // A bit for each cell of the span.
};

template <int Width, int Stride, int Rows, int InWord, bool IsEdge>
HWY_NOINLINE void Run(const DepthwiseArgs& args, int64_t first) {
  Sweep<Width, Stride, IsEdge> sweep{args.in_pitch, 0};
  const int64_t left = first * Stride - args.pad_left;
  const int64_t count = IsEdge ? Least(kCells, args.out_width - first) : kCells;
  for (int i = 0; IsEdge && i < sweep.kSpan; ++i)
    sweep.inside |= static_cast<uint32_t>(left + i >= 0 && left + i < args.in_width) << i;
  Vector sums[Rows][kCells];
  const auto convolve = [&]<typename Part>(const Part& part, int64_t channel) SKIFF_INLINE {
    const int64_t at = left * sweep.pitch + channel / InWord;
    // Each vector of channels prefetches a share of what a later run will read, in the order of
    // memory.
    const int64_t ahead = (left + Width - 1 + kCells * Stride) * sweep.pitch + kFetchDistance +
                          channel * (kCells * Stride / InWord);
    SKIFF_UNROLL for (int r = 0; r < Rows; ++r) {
      SKIFF_UNROLL for (Vector& sum : sums[r]) sum = Load(args.bias + channel);
    }
    const float* filter = args.weights + channel * args.kernel_height * Width;
    const auto add = [&]<int First, int Last>(int64_t begin, int64_t end) SKIFF_INLINE {
      for (int64_t row = begin; row < end; ++row) {
        if (args.rows[row] == nullptr) continue;
        if (args.is_input_cold) {
          SKIFF_UNROLL for (int i = 0; i < kCells * Stride * kLanes / InWord; i += 16)
              __builtin_prefetch(args.rows[row] + ahead + i, 0, 2);
        }
        const float* const weights[2] = {filter + row * Width * kLanes,
                                         filter + (row - args.row_shift) * Width * kLanes};
        sweep.template Add<First, Last>(Typed<InWord, Part>{part}, args.rows[row] + at, weights,
                                        sums);
      }
    };
    add.template operator()<0, 0>(0, Rows == 1 ? args.kernel_height : args.row_shift);
    if constexpr (Rows == 2) {
      add.template operator()<0, 1>(args.row_shift, args.kernel_height);
      add.template operator()<1, 1>(args.kernel_height, args.kernel_height + args.row_shift);
    }
  };
  ForEachVector(args.channels, [&](const auto& part, int64_t channel) SKIFF_INLINE {
    convolve(part, channel);
    SKIFF_UNROLL for (int r = 0; r < Rows; ++r)
        StoreCells<true>(args.out[r], first, count, channel, part, sums[r]);
  });
}

template <int Width, int Stride, int Rows, int InWord>
void RunAlong(const DepthwiseArgs& args) {
  for (int64_t first = 0; first < args.out_width; first += kCells) {
    const int64_t left = first * Stride - args.pad_left;
    if (left >= 0 && left + (kCells - 1) * Stride + Width <= args.in_width &&
        first + kCells <= args.out_width) {
      Run<Width, Stride, Rows, InWord, false>(args, first);
    } else {
      Run<Width, Stride, Rows, InWord, true>(args, first);
    }
  }
}

template <int InWord>
void RunAnyWindow(const DepthwiseArgs& args) {
  for (int64_t first = 0; first < args.out_width; first += kCells) {
    ForEachVector(
        args.channels, [&]<typename Part>(const Part& part, int64_t channel) SKIFF_INLINE {
          Vector sums[kCells];
          SKIFF_UNROLL for (Vector& sum : sums) sum = Load(args.bias + channel);
          const float* filter = args.weights + channel * args.kernel_height * args.kernel_width;
          for (int64_t row = 0; row < args.kernel_height; ++row) {
            for (int64_t k = 0; args.rows[row] != nullptr && k < args.kernel_width; ++k) {
              const Vector tap = Load(filter + (row * args.kernel_width + k) * kLanes);
              int64_t x = first * args.stride - args.pad_left + k * args.dilation;
              SKIFF_UNROLL for (int cell = 0; cell < kCells; ++cell, x += args.stride) {
                if (x < 0 || x >= args.in_width) continue;
                sums[cell] = hn::MulAdd(Typed<InWord, Part>{part}.Load(
                                            args.rows[row] + x * args.in_pitch + channel / InWord),
                                        tap, sums[cell]);
              }
            }
          }
          StoreCells<true>(args.out[0], first, args.out_width - first, channel, part, sums);
        });
  }
}

template <int InWord>
void Convolve(const DepthwiseArgs& args) {
  const auto is = [&](int width, int stride) {
    return args.kernel_width == width && args.stride == stride && args.dilation == 1;
  };
  if (args.row_shift != 0) {
    if constexpr (kRegisters == 32) {
      if (is(3, 1)) return RunAlong<3, 1, 2, InWord>(args);
      if (is(5, 1)) return RunAlong<5, 1, 2, InWord>(args);
      if (is(7, 1)) return RunAlong<7, 1, 2, InWord>(args);
    }
    DepthwiseArgs single = args;
    single.row_shift = 0;
    Convolve<InWord>(single);
    single.rows += args.row_shift;
    single.out[0] = args.out[1];

    return Convolve<InWord>(single);
  }
  if (is(3, 1)) return RunAlong<3, 1, 1, InWord>(args);
  if (is(3, 2)) return RunAlong<3, 2, 1, InWord>(args);
  if (is(5, 1)) return RunAlong<5, 1, 1, InWord>(args);
  if (is(5, 2)) return RunAlong<5, 2, 1, InWord>(args);
  if (is(7, 1)) return RunAlong<7, 1, 1, InWord>(args);
  RunAnyWindow<InWord>(args);
}

void Depthwise(const DepthwiseArgs& args) {
  ForType<true>(args.reads_bf16, [&]<int InWord>() SKIFF_INLINE { Convolve<InWord>(args); });
}

}  // namespace

void AddDepthwise(Table& table) { table.depthwise = Depthwise; }

}  // namespace skiff::cpu::kernels::SKIFF_ISA
