// The formats that multiply floats on Intel's AMX tiles, as products of bf16 parts (kernels/amx.h):
// three parts for fp32, and two for half. A row with NaN or infinity cannot be split, and is
// multiplied plainly.
#include "backends/cpu/kernels/amx.h"

#include <algorithm>

#include "backends/cpu/gemm/packed_matrix.h"
#include "backends/cpu/host.h"

namespace skiff::cpu {
namespace {

using kernels::amx::kStepDepth;
using kernels::amx::kTileSide;
using kernels::amx::kTileWords;

// Returns null functions if the host has no tiles.
template <int Parts>
const kernels::amx::Table& Tiles() {
  static const kernels::amx::Table table = [] {
#ifdef __x86_64__
    if (ThisHost().isa.starts_with("amx"))
      return kernels::avx512::MakeAmxTable(Parts, ThisHost().isa == "amx-emulated");
#endif
    return kernels::amx::Table{};
  }();
  return table;
}

int64_t PrepareSize(const PackedMatrix& matrix, int64_t rows) {
  return RoundUp(rows, kTileSide) * matrix.block_words() + rows;
}

template <int Parts>
LeftBlock Prepare(const PackedMatrix& matrix, const float* left, int64_t pitch, int64_t rows,
                  int64_t block, float* scratch) {
  auto* counts =
      reinterpret_cast<int32_t*>(scratch + RoundUp(rows, kTileSide) * matrix.block_words());
  Tiles<Parts>().split({left, pitch, scratch, 0, rows, matrix.Block(block).size()}, counts);
  return {.data = scratch,
          .pitch = 0,
          .large_counts = counts,
          .least_large_count = *std::min_element(counts, counts + rows),
          .floats = left,
          .floats_pitch = pitch};
}

// Columns are split just as rows are, and then each tile is transposed.
template <int Parts>
void Pack(const PackJob& job) {
  const PackedMatrix& matrix = job.matrix;
  const int64_t depth = matrix.Block(job.block).size();
  Tensor transposed;
  const MatrixView columns = ByColumns(job.source, depth, matrix.columns(), transposed);
  Tensor scratch(DType::kFloat32, {PrepareSize(matrix, kTileSide)});
  for (int64_t panel = 0; panel < matrix.panels(); ++panel) {
    const int64_t vectors = matrix.PanelWidth(panel) / kTileSide;
    float* out = job.memory + matrix.PanelOffset(job.block, panel);
    for (int64_t v = 0; v < vectors; ++v) {
      const int64_t first = matrix.Panel(panel).begin + v * kTileSide;
      const int64_t count = std::min(kTileSide, matrix.columns() - first);
      Prepare<Parts>(matrix, columns.data + first * columns.column_stride, columns.column_stride,
                     count, job.block, scratch.data<float>());
      for (int64_t tile = 0; tile < Parts * matrix.Iterations(depth); ++tile) {
        Kernels().transpose({scratch.data<float>() + tile * kTileWords, kTileSide,
                             out + (tile * vectors + v) * kTileWords, kTileSide, count, kTileSide});
      }
    }
  }
}

template <int Parts>
void Unpack(const PanelRef& at, int64_t first, int64_t count, float* out) {
  Tiles<Parts>().unpack({.panel = at.matrix.PanelData(at.block, at.panel),
                         .width = at.matrix.PanelWidth(at.panel),
                         .first = first,
                         .count = count,
                         .out = out});
}

// With few rows, tiles are part empty and the time goes to reading the weights, which are larger
// than in the other formats. That rules out Winograd's convolution too, with its small blocks of
// tiles.
bool SuitsFp32(const GemmProblem& problem) {
  return Tiles<3>().gemm != nullptr && problem.precision == Precision::kFp32 &&
         problem.rows >= 96 && problem.depth >= 96 && problem.columns >= 96 &&
         problem.winograd_tile == 0;
}

bool SuitsHalf(const GemmProblem& problem) {
  return Tiles<2>().gemm != nullptr && problem.precision != Precision::kFp32 &&
         problem.rows >= 64 && problem.depth >= 64 && problem.columns >= 64 &&
         problem.winograd_tile == 0;
}

// By estimate, each product of parts costs two cycles for a vector of results, twice the peak.
template <int Parts>
GemmFormat Describe(std::string_view suffix, bool (*suits)(const GemmProblem&)) {
  return {.suffix = suffix,
          .suits = suits,
          .row_unit = 2 * kTileSide,
          .panel_vectors = 2,
          .deepest_block = DeepestBlockWords() / 2,
          .iteration_depth = kStepDepth,
          .iteration_words = Parts * kTileSide,
          .iteration_cycles = Parts * (Parts + 1),
          .prepare_cycles = 2 * Parts,
          .pack = Pack<Parts>,
          .prepare_size = PrepareSize,
          .prepare = Prepare<Parts>,
          .microkernel = Tiles<Parts>().gemm,
          .unpack = Unpack<Parts>,
          .interleaves_rows = true};
}

}  // namespace

const GemmFormat& AmxFormat() {
  static const GemmFormat format = Describe<3>(" amx", SuitsFp32);
  return format;
}

const GemmFormat& HalfAmxFormat() {
  static const GemmFormat format = Describe<2>(" half amx", SuitsHalf);
  return format;
}

}  // namespace skiff::cpu
