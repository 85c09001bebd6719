// The paired and int16 formats, which scale rows and columns to a standard Euclidean length.
#include <algorithm>

#include "backends/cpu/gemm/formats/scaled.h"
#include "backends/cpu/host.h"

namespace skiff::cpu {
namespace {

Scaler ScalerOf(const PackedMatrix& matrix) {
  if (&matrix.format() == &PairedFormat()) return {Kernels().scale_paired, kernels::kPairedPitch};
  return {Kernels().scale_int16, RoundUp(matrix.block_words(), kernels::kMaxLanes)};
}

int64_t PrepareSize(const PackedMatrix& matrix, int64_t rows) {
  return ScaledSize(ScalerOf(matrix), rows);
}

LeftBlock Prepare(const PackedMatrix& matrix, const float* left, int64_t pitch, int64_t rows,
                  int64_t block, float* scratch) {
  return ScaleLeft(ScalerOf(matrix), matrix, left, pitch, rows, block, scratch);
}

void Pack(const PackJob& job) {
  const PackedMatrix& matrix = job.matrix;
  PackScaled(ScalerOf(matrix), job, [&](const ScaledPanel& scaled) {
    float* out = job.memory + matrix.PanelOffset(job.block, scaled.panel);
    const int64_t width = matrix.PanelWidth(scaled.panel);
    const int64_t pieces = matrix.format().iteration_words;
    for (int64_t piece = 0; piece < pieces; ++piece) {
      Kernels().transpose(
          {static_cast<const float*>(scaled.columns.data) + piece * kernels::kPairedThird,
           scaled.columns.pitch, out + piece * width, pieces * width,
           matrix.Panel(scaled.panel).size(), matrix.Iterations(matrix.Block(job.block).size())});
    }
  });
}

void Unpack(const PanelRef& at, int64_t first, int64_t count, float* out) {
  Kernels().unpack(UnpackArgsOf(at, first, count, out));
}

// Only Winograd's smallest tile is accurate enough to bear this format's error as well. A large
// layer of few rows waits for its weights, so it would gain nothing for its slower packing.
bool SuitsPaired(const GemmProblem& problem) {
  constexpr int64_t kLeastSize = 96;
  constexpr int64_t kLargeMatrix = 1 << 20;
  if (problem.rows < Kernels().paired_rows && problem.depth * problem.columns >= kLargeMatrix)
    return false;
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
                                 .is_inexact = true,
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
                                 .is_inexact = true,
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
