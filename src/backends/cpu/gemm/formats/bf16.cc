// The formats that round both operands to bf16, for AMX or for a CPU with bf16 dot products. Each
// term errs only in proportion to itself, and NaN, infinity and zero keep their meaning, so no row
// needs the plain GEMM. Packing is cheap enough to do in a run.
#include <algorithm>
#include <array>

#include "backends/cpu/gemm/packed_matrix.h"
#include "backends/cpu/host.h"

namespace skiff::cpu {
namespace {

using kernels::kMaxLanes;
using kernels::kTileSide;

// A panel is laid out like a plain one, with a word for each pair of depths.
void Pack(const PackJob& job) {
  const PackedMatrix& matrix = job.matrix;
  const MatrixView& source = job.source;
  const int64_t depth = matrix.Block(job.block).size();
  const int64_t words = CeilDiv(depth, 2);
  for (int64_t panel = 0; panel < matrix.panels(); ++panel) {
    const Range columns = matrix.Panel(panel);
    const float* corner = source.data + columns.begin * source.column_stride;
    float* out = job.memory + matrix.PanelOffset(job.block, panel);
    const int64_t width = matrix.PanelWidth(panel);
    std::fill(out + words * width, out + RoundUp(words, matrix.format().iteration_words) * width,
              0);
    if (source.column_stride == 1) {
      Kernels().round_row_pairs({corner, source.depth_stride, out, width, depth, columns.size()});
      continue;
    }
    constexpr int64_t kWords = 4 * kMaxLanes;
    // NOLINTNEXTLINE(*-c-arrays): it needs no initial value.
    alignas(kAlignment) float rounded[kernels::kMaxPanelColumns * kWords];
    for (int64_t first = 0; first < words; first += kWords) {
      const int64_t count = std::min(2 * kWords, depth - 2 * first);
      Kernels().round_to_bf16(
          {corner + 2 * first, source.column_stride, rounded, kWords, columns.size(), count});
      Kernels().transpose(
          {rounded, kWords, out + first * width, width, columns.size(), CeilDiv(count, 2)});
    }
  }
}

// Lays out a panel as [iteration][column][word], for a microkernel that takes two words at a time.
void PackInPairs(const PackJob& job) {
  Pack(job);
  const PackedMatrix& matrix = job.matrix;
  std::array<float, 2 * kernels::kMaxPanelColumns> rows{};
  for (int64_t panel = 0; panel < matrix.panels(); ++panel) {
    float* out = job.memory + matrix.PanelOffset(job.block, panel);
    const int64_t width = matrix.PanelWidth(panel);
    for (int64_t i = 0; i < matrix.Iterations(matrix.Block(job.block).size()); ++i) {
      std::copy_n(out, 2 * width, rows.begin());
      for (int64_t j = 0; j < width; ++j, out += 2) {
        out[0] = rows[j];
        out[1] = rows[width + j];
      }
    }
  }
}

// The last tile reads whole rows, even beyond the operand.
int64_t PrepareSize(const PackedMatrix& matrix, int64_t rows) {
  return (rows + matrix.format().least_rows) * TilePitch(matrix.block_words());
}

LeftBlock Prepare(const PackedMatrix& matrix, const float* left, int64_t pitch, int64_t rows,
                  int64_t block, float* scratch) {
  const int64_t words = TilePitch(matrix.block_words());
  Kernels().round_to_bf16({left, pitch, scratch, words, rows, matrix.Block(block).size()});
  return {scratch, words};
}

// Winograd's convolution would magnify the error too much. A layer of few rows waits for its
// weights, which are no larger in int16.
bool Suits(const GemmFormat& format, const GemmProblem& problem) {
  return problem.precision == Precision::kBf16 && problem.winograd_tile == 0 &&
         problem.rows >= kTileSide && IsCheapest(format, problem);
}

}  // namespace

const GemmFormat& Bf16Format() {
  static const GemmFormat format{
      .suffix = " bf16",
      // A shallow layer gains little, and its few terms do not average their errors out.
      .suits =
          [](const GemmProblem& problem) {
            return problem.depth >= 64 && Suits(Bf16Format(), problem);
          },
      .panel_vectors = Kernels().panel_vectors,
      .deepest_block = 2 * DeepestBlockWords(),
      .iteration_depth = int64_t{2} * Kernels().bf16_iteration_words,
      .iteration_words = Kernels().bf16_iteration_words,
      .is_inexact = true,
      .is_bf16 = true,
      .prepare_cycles = 1,
      .pack = Kernels().bf16_iteration_words == 2 ? PackInPairs : Pack,
      .prepare_size = PrepareSize,
      .prepare = Prepare,
      .microkernel = Kernels().gemm_bf16};
  return format;
}

const GemmFormat& TiledBf16Format() {
  static const GemmFormat format = [] {
    GemmFormat tiled = Bf16Format();
    tiled.suffix = " amx bf16";
    tiled.suits = [](const GemmProblem& problem) { return Suits(TiledBf16Format(), problem); };
    tiled.row_unit = 2 * kTileSide;
    tiled.least_rows = kTileSide;
    tiled.panel_vectors = 2;
    // A result in bf16 cannot take the sums of a second block.
    tiled.deepest_block = 4 * DeepestBlockWords();
    tiled.iteration_depth = 2 * kTileSide;
    tiled.iteration_words = kTileSide;
    tiled.iteration_cycles = kTileProductCycles;
    tiled.store_cycles = 4.5;
    tiled.row_cycles = 4;
    tiled.pack = Pack;
    tiled.microkernel = Kernels().gemm_bf16_tiles;
    return tiled;
  }();
  return format;
}

}  // namespace skiff::cpu
