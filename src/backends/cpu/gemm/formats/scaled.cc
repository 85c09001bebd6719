// The paired and int16 formats. They scale each row and column to a standard Euclidean length, and
// their error is relative to that length. A channel with large values and small weights would then
// drown the others, so the magnitude of each channel's weights is first moved over to the left
// operand, as a factor.
//
// A result is still wrong if all of its row's large elements meet weights that are zero or tiny. So
// a row must have more large elements than any column of the panel has such weights. Any other row,
// such as a one-hot one or one with NaN or a huge element, is multiplied plainly.
#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>
#include <vector>

#include "backends/cpu/gemm/packed_matrix.h"
#include "backends/cpu/host.h"

namespace skiff::cpu {
namespace {

using kernels::kMaxLanes;

// An element of a row is large from this share of the row's length, and a weight is tiny below this
// share of its column's root mean square. A row needs kSpareLarge large elements beyond those that
// tiny weights could hide. Higher values would send ordinary rows of trained networks the slow way.
constexpr float kLargeShare = 0x1p-7F;
constexpr float kTinyShare = 0x1p-8F;
constexpr int32_t kSpareLarge = 3;

bool IsPaired(const PackedMatrix& matrix) { return &matrix.format() == &PairedFormat(); }

int64_t ScaledPitch(const PackedMatrix& matrix) {
  return IsPaired(matrix) ? kernels::kPairedPitch : RoundUp(matrix.block_words(), kMaxLanes);
}

// Each row is followed, at the end of them all, by its scale, its offset and its count.
int64_t PrepareSize(const PackedMatrix& matrix, int64_t rows) {
  return rows * (ScaledPitch(matrix) + 3) + kMaxLanes;
}

// Scales rows into `scratch`. The caller sets their source, and the factors and thresholds.
LeftBlock Scale(const PackedMatrix& matrix, kernels::ScaleArgs args, float* scratch) {
  const int64_t rows = args.move.rows;
  args.move.out = scratch;
  args.move.out_pitch = ScaledPitch(matrix);
  args.scales = scratch + rows * args.move.out_pitch;
  args.offsets = args.scales + rows;
  args.large_counts = reinterpret_cast<int32_t*>(args.offsets + rows);
  (IsPaired(matrix) ? Kernels().scale_paired : Kernels().scale_int16)(args);
  return {.data = scratch,
          .pitch = args.move.out_pitch,
          .scales = args.scales,
          .offsets = args.offsets,
          .large_counts = args.large_counts,
          .least_large_count = *std::min_element(args.large_counts, args.large_counts + rows),
          .floats = args.move.in,
          .floats_pitch = args.move.in_pitch};
}

LeftBlock Prepare(const PackedMatrix& matrix, const float* left, int64_t pitch, int64_t rows,
                  int64_t block, float* scratch) {
  return Scale(
      matrix,
      {.move = {.in = left, .in_pitch = pitch, .rows = rows, .columns = matrix.Block(block).size()},
       .factors = matrix.data() + matrix.BlockOffset(block),
       .large = kLargeShare,
       .enough = std::ranges::max_element(matrix.Notes(block), {}, &PanelNotes::needed_count)
                     ->needed_count},
      scratch);
}

// Sets each depth's factor to about the root mean square of its weights, as a power of two so that
// it is exact, and returns the inverses. Pseudo-random signs keep the paired format's sum of a0 a1
// small where all values are positive.
std::vector<float> FindFactors(const MatrixView& columns, int64_t depth, int64_t count,
                               float* factors) {
  Kernels().add_unit_squares({columns.data, columns.column_stride, factors, 0, count, depth});
  std::vector<float> inverses(RoundUp(depth, kMaxLanes) + kMaxLanes);
  for (int64_t k = 0; k < depth; ++k) {
    // Where all weights are zero, so is the factor, and even a huge element then does no harm.
    if (!std::isnormal(factors[k] / count)) {
      factors[k] = 0;
      continue;
    }
    const float size =
        std::ldexp(1 / kernels::kUnitLength, (std::ilogb(factors[k] / count) + 1) >> 1);
    factors[k] = std::popcount(static_cast<uint32_t>(k) * 0x9e3779b1U) % 2 == 0 ? size : -size;
    inverses[k] = 1 / factors[k];
  }
  return inverses;
}

// Moves the weights that are over half their column's length into the notes.
void TakeOutliers(std::span<float> weights, int64_t column, std::span<const float> inverses,
                  PanelNotes& notes) {
  const auto square = [&](size_t k) { return std::pow(double{weights[k]} * inverses[k], 2); };
  double squares = 0;
  for (size_t k = 0; k < weights.size(); ++k) squares += square(k);
  for (size_t k = 0; k < weights.size(); ++k) {
    if (4 * square(k) > squares)
      notes.outliers.push_back({static_cast<int64_t>(k), column, std::exchange(weights[k], 0)});
  }
}

// Each column is scaled just as a row of the left operand is.
void Pack(const PackJob& job) {
  const kernels::Table& table = Kernels();
  const PackedMatrix& matrix = job.matrix;
  const int64_t depth = matrix.Block(job.block).size();
  Tensor transposed;
  const MatrixView columns = ByColumns(job.source, depth, matrix.columns(), transposed);
  const std::vector<float> inverses =
      FindFactors(columns, depth, matrix.columns(), job.memory + matrix.BlockOffset(job.block));
  const auto live_depths =
      static_cast<int32_t>(std::ssize(inverses) - std::ranges::count(inverses, 0.0F));

  std::vector<float> scratch(PrepareSize(matrix, matrix.PanelWidth(0)));
  std::vector<float> remainders(matrix.format().has_remainders ? scratch.size() : 0);
  for (int64_t panel = 0; panel < matrix.panels(); ++panel) {
    const int64_t count = matrix.Panel(panel).size();
    MatrixView own = columns;
    own.data += matrix.Panel(panel).begin * columns.column_stride;
    const auto scale = [&] {
      return Scale(
          matrix,
          {.move = {.in = own.data, .in_pitch = own.column_stride, .rows = count, .columns = depth},
           .factors = inverses.data(),
           .large = kTinyShare / std::sqrt(static_cast<float>(depth)),
           .enough = live_depths,
           .remainders = remainders.empty() ? nullptr : remainders.data()},
          scratch.data());
    };
    LeftBlock scaled = scale();
    // Trained layers have a few filters that all but pick one channel. Beside that weight the
    // others are tiny, and most rows would have to go the plain way.
    constexpr int kMostRounds = 3;
    const int64_t least_even = live_depths - depth / 8;
    std::vector<float> rest;
    for (int round = 0; round < kMostRounds && scaled.least_large_count < least_even; ++round) {
      if (rest.empty()) {
        rest.resize(count * depth);
        table.copy({own.data, own.column_stride, rest.data(), depth, count, depth});
        own = {rest.data(), 1, depth};
      }
      for (int64_t j = 0; j < count; ++j) {
        if (scaled.large_counts[j] < least_even)
          TakeOutliers(std::span(rest).subspan(j * depth, depth), j, inverses, job.notes[panel]);
      }
      scaled = scale();
    }
    job.notes[panel].needed_count = live_depths - scaled.least_large_count + kSpareLarge;
    float* out = job.memory + matrix.PanelOffset(job.block, panel);
    const int64_t width = matrix.PanelWidth(panel);
    const int64_t pieces = matrix.format().iteration_words;
    for (int64_t piece = 0; piece < pieces; ++piece) {
      table.transpose({scratch.data() + piece * kernels::kPairedThird, scaled.pitch,
                       out + piece * width, pieces * width, count, matrix.Iterations(depth)});
    }
    if (!remainders.empty()) {
      table.transpose({remainders.data(), scaled.pitch, out + matrix.hot_size(), width, count,
                       matrix.Iterations(depth)});
    }
    float* scales = job.memory + matrix.ScalesOffset(job.block, panel);
    std::copy_n(scaled.scales, count, scales);
    std::copy_n(scaled.offsets, count, scales + width);
  }
}

void Unpack(const PanelRef& at, int64_t first, int64_t count, float* out) {
  const PackedMatrix& matrix = at.matrix;
  const float* panel = matrix.PanelData(at.block, at.panel);
  Kernels().unpack({panel, IsPaired(matrix) ? nullptr : panel + matrix.hot_size(),
                    matrix.Iterations(matrix.Block(at.block).size()), matrix.PanelWidth(at.panel),
                    matrix.data() + matrix.BlockOffset(at.block),
                    matrix.data() + matrix.ScalesOffset(at.block, at.panel), first, count, out});
}

// Only Winograd's smallest tile is accurate enough to bear this format's error as well.
bool SuitsPaired(const GemmProblem& problem) {
  constexpr int64_t kLeastSize = 96;
  return Kernels().gemm_paired != nullptr && problem.depth >= kLeastSize &&
         problem.columns >= kLeastSize && problem.winograd_tile <= 4 &&
         problem.precision == Precision::kFp32;
}

// In Winograd's convolution, scaling is one more pass over the tiles, so it pays only in wider
// layers. The largest tile would make the error as large as that of bf16.
bool SuitsInt16(const GemmProblem& problem) {
  constexpr int64_t kLeastDepth = 32;
  return Kernels().gemm_int16 != nullptr && problem.precision != Precision::kFp32 &&
         problem.depth >= kLeastDepth && !FitsNarrow(problem.columns) &&
         (problem.winograd_tile == 0 ||
          (problem.winograd_tile < 8 && problem.columns >= 3 * Kernels().lanes));
}

}  // namespace

const GemmFormat& PairedFormat() {
  static const GemmFormat format{.suffix = " paired",
                                 .suits = SuitsPaired,
                                 .row_unit = Kernels().paired_rows,
                                 .panel_vectors = Kernels().paired_vectors,
                                 .deepest_block = kernels::kPairedPitch,
                                 .iteration_depth = 3,
                                 .iteration_words = 3,
                                 .has_scales = true,
                                 .has_factors = true,
                                 .iteration_cycles = 1.15,
                                 .prepare_cycles = 3,
                                 .pack = Pack,
                                 .prepare_size = PrepareSize,
                                 .prepare = Prepare,
                                 .microkernel = Kernels().gemm_paired,
                                 .unpack = Unpack};
  return format;
}

const GemmFormat& Int16Format() {
  // A word holds two elements, but the error grows with the root of a block's depth.
  constexpr int64_t kMostDepth = 1024;
  static const GemmFormat format{.suffix = " int16",
                                 .suits = SuitsInt16,
                                 .panel_vectors = Kernels().panel_vectors,
                                 .deepest_block = std::min(2 * DeepestBlockWords(), kMostDepth),
                                 .iteration_depth = 2,
                                 .has_scales = true,
                                 .has_factors = true,
                                 .has_remainders = true,
                                 .prepare_cycles = 3,
                                 .pack = Pack,
                                 .prepare_size = PrepareSize,
                                 .prepare = Prepare,
                                 .microkernel = Kernels().gemm_int16,
                                 .unpack = Unpack};
  return format;
}

}  // namespace skiff::cpu
