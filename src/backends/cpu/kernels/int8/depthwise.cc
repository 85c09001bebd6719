// The int8 depthwise kernel. It takes a piece of the rows at a time, for a panel of channels: it
// interleaves the stacks, sweeps along them for each row of the result, and requantises that.
#include "backends/cpu/kernels/int8/requantize.h"

namespace skiff::cpu::kernels::SKIFF_ISA {
namespace {

constexpr int kCells = 8;  // The cells whose sums are in registers.
// The cells of a piece that has a whole panel. Its stacks, sums and weights share the L1 cache.
constexpr int64_t kPieceCells = 3 * kCells;

HWY_INLINE int64_t SpanOf(const Int8DepthwiseArgs& args, int64_t cells) {
  return (cells - 1) * args.stride + (args.kernel_width - 1) * args.dilation + 1;
}

// If a cell is shorter than a vector of bytes, whole rows are interleaved as they lie.
HWY_INLINE bool IsFlat(const Int8DepthwiseArgs& args) { return args.in_pitch < kLanes; }
// The words that a cell takes in a stack.
HWY_INLINE int64_t CellWords(const Int8DepthwiseArgs& args) {
  return IsFlat(args) ? 4 * args.in_pitch : kPanelColumns;
}
HWY_INLINE int64_t PieceCells(const Int8DepthwiseArgs& args) {
  const int64_t words = CellWords(args);
  return kPieceCells * (words <= kLanes ? 4 : words <= 2 * kLanes ? 2 : 1);
}
// Interleaving overshoots by up to a panel.
HWY_INLINE int64_t StackWords(const Int8DepthwiseArgs& args) {
  return (SpanOf(args, PieceCells(args)) * CellWords(args) / kPanelColumns + 2) * kPanelColumns;
}

int64_t Scratch(const Int8DepthwiseArgs& args) { return args.stacks * StackWords(args); }

// Turns `count` vectors of each row of a stack, `pitch` words apart, into as many panels of words.
template <int Terms>
HWY_INLINE void Interleave(const float* const* stack, int64_t at, int64_t pitch, int64_t count,
                           float* out) {
  const hn::Repartition<uint8_t, Floats> bytes;
  const hn::Repartition<uint16_t, Floats> pairs;
  const float* rows[Terms];
  SKIFF_UNROLL for (int row = 0; row < Terms; ++row) rows[row] = stack[row];
  for (; count > 0; --count, at += pitch, out += kPanelColumns) {
    const auto load = [&](int row) SKIFF_INLINE {
      if (rows[row] == nullptr) return hn::BitCast(bytes, ZeroPoints());
      Integers words = LoadWords(rows[row] + at);
#if HWY_ARCH_X86  // The instructions below work within each 16 bytes.
#if HWY_TARGET <= HWY_AVX3
      static constexpr int32_t kOrder[] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
#else
      static constexpr int32_t kOrder[] = {0, 2, 4, 6, 1, 3, 5, 7};
#endif
      words = hn::TableLookupLanes(words, hn::SetTableIndices(kWords, kOrder));
#endif
      return hn::BitCast(bytes, words);
    };
    const auto store = [&](auto tag, auto first, auto second, float* to) SKIFF_INLINE {
      const auto x = hn::BitCast(tag, first);
      const auto y = hn::BitCast(tag, second);
      StoreWords(hn::BitCast(kWords, hn::InterleaveLower(tag, x, y)), to);
      StoreWords(hn::BitCast(kWords, hn::InterleaveUpper(tag, x, y)), to + kLanes);
    };
    const auto a = load(0);
    const auto b = load(1);
    const auto lower = hn::InterleaveLower(bytes, a, b);
    const auto upper = hn::InterleaveUpper(bytes, a, b);
    if constexpr (Terms == 4) {
      const auto c = load(2);
      const auto d = load(3);
      store(pairs, lower, hn::InterleaveLower(bytes, c, d), out);
      store(pairs, upper, hn::InterleaveUpper(bytes, c, d), out + 2 * kLanes);
    } else {
      store(bytes, lower, hn::Zero(bytes), out);
      store(bytes, upper, hn::Zero(bytes), out + 2 * kLanes);
    }
  }
}

// Fills the stacks with the input under these cells of the result, padding included.
template <int Terms>
HWY_NOINLINE void FillStacks(const Int8DepthwiseArgs& args, int64_t first, int64_t cells,
                             int64_t channel) {
  const int64_t left = first * args.stride - args.pad_left;
  const int64_t span = SpanOf(args, cells);
  const int64_t words = CellWords(args);
  const int64_t begin = left >= 0 ? 0 : Least(span, -left);
  const int64_t end = args.in_width - left <= begin ? begin : Least(span, args.in_width - left);
  const int64_t at = (left + begin) * args.in_pitch + channel / 4;
  const Integers padding = Terms == 4 ? ZeroPoints() : hn::Set(kWords, kInt8ZeroPoint * 0x10001);
  float* out = args.scratch;
  for (int64_t stack = 0; stack < args.stacks; ++stack, out += StackWords(args)) {
    const auto pad = [&](int64_t from, int64_t to) SKIFF_INLINE {
      for (int64_t i = from * words; i < to * words; i += kLanes) StoreWords(padding, out + i);
    };
    pad(0, begin);
    const bool is_flat = IsFlat(args);
    Interleave<Terms>(args.rows + Terms * stack, at, is_flat ? kLanes : args.in_pitch,
                      is_flat ? ((end - begin) * args.in_pitch + kLanes - 1) / kLanes : end - begin,
                      out + begin * words);
    pad(end, span);
  }
}

// Makes the sums of a piece of one row. Each word of a stack is loaded once for all the cells in
// registers that see it. A Width of 0 stands for any window, which is taken tap by tap.
template <typename Product, int Width, int Stride>
HWY_NOINLINE void Sweep(const Int8DepthwiseArgs& args, int64_t row, int64_t cells, int64_t channel,
                        int64_t vectors, int32_t* out) {
  const int64_t pitch = CellWords(args);
  const int64_t stack_words = StackWords(args);
  const int64_t stacks = args.stacks;
  const int64_t row_weights = stacks * args.kernel_width * kLanes;
  for (int64_t v = 0; v < vectors; ++v) {
    const float* filter =
        args.weights + ((channel / kLanes + v) * args.weight_rows + row) * row_weights;
    const Integers start = LoadWords(args.starts + channel + v * kLanes);
    const float* window = args.scratch + v * kLanes;
    int32_t* to = out + v * kLanes;
    for (int64_t first = 0; first < cells;
         first += kCells, window += kCells * args.stride * pitch) {
      Integers sums[kCells];
      SKIFF_UNROLL for (Integers& sum : sums) sum = start;
      const float* weights = filter;
      int64_t stack = 0;
      do {
        const float* in = window + stack * stack_words;
        if constexpr (Width == 0) {
          for (int64_t k = 0; k < args.kernel_width; ++k, weights += kLanes) {
            SKIFF_UNROLL for (int cell = 0; cell < kCells; ++cell) {
              const int64_t x = cell * args.stride + k * args.dilation;
              Product::Add(LoadWords(in + x * pitch), LoadWords(weights), sums[cell]);
            }
          }
        } else {
          Integers taps[Width];
          SKIFF_UNROLL for (int k = 0; k < Width; ++k, weights += kLanes) taps[k] =
              LoadWords(weights);
          SKIFF_UNROLL for (int x = 0; x < (kCells - 1) * Stride + Width; ++x, in += pitch) {
            Opaque(in);
            const Integers column = LoadWords(in);
            SKIFF_UNROLL for (int cell = 0; cell < kCells; ++cell) {
              const int k = x - cell * Stride;
              if (k >= 0 && k < Width) Product::Add(column, taps[k], sums[cell]);
            }
          }
        }
      } while (++stack < stacks);
      SKIFF_UNROLL for (int cell = 0; cell < kCells; ++cell, to += vectors * kLanes) {
        Opaque(to);
        StoreWords(sums[cell], to);
      }
    }
  }
}

template <typename Product>
auto SweepFor(const Int8DepthwiseArgs& args) {
  const auto is = [&](int width, int stride) {
    return args.kernel_width == width && args.stride == stride && args.dilation == 1;
  };
  if (is(3, 1)) return Sweep<Product, 3, 1>;
  if (is(3, 2)) return Sweep<Product, 3, 2>;
  if (is(5, 1)) return Sweep<Product, 5, 1>;
  if (is(5, 2)) return Sweep<Product, 5, 2>;
  return is(7, 1) ? Sweep<Product, 7, 1> : Sweep<Product, 0, 0>;
}

template <typename Product, int Terms>
void Depthwise(const Int8DepthwiseArgs& args) {
  const auto sweep = SweepFor<Product>(args);
  const int64_t piece = PieceCells(args);
  alignas(64) int32_t sums[kPieceCells * kPanelColumns];
  for (int64_t channel = 0; channel < args.out[0].columns; channel += kPanelColumns) {
    for (int64_t first = 0; first < args.out_width; first += piece) {
      const int64_t cells = Least(piece, args.out_width - first);
      FillStacks<Terms>(args, first, cells, channel);
      for (int64_t row = 0; row < args.out_rows; ++row) {
        const Int8Target target = PanelOf(args.out[row], first, channel);
        sweep(args, row, cells, channel, (target.columns + kLanes - 1) / kLanes, sums);
        FinishSums(target, 0, cells, sums);
      }
    }
  }
}

}  // namespace

void AddInt8Depthwise(Int8Kernels& kernels) {
  kernels.depthwise = Depthwise<Int8DotProduct, 4>;
#if HWY_ARCH_X86
  if (kernels.word_terms == 2) kernels.depthwise = Depthwise<Int16Pairs, 2>;
#endif
  kernels.depthwise_scratch = Scratch;
}

}  // namespace skiff::cpu::kernels::SKIFF_ISA
