// The int8 formats. They are exact for quantised operands, and have a single block.
#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/cpu/gemm/packed_matrix.h"
#include "backends/cpu/host.h"

namespace skiff::cpu {
namespace {

void Pack(const PackJob& job) {
  const PackedMatrix& matrix = job.matrix;
  for (int64_t panel = 0; panel < matrix.panels(); ++panel) {
    const Range columns = matrix.Panel(panel);
    float* out = job.memory + matrix.PanelOffset(0, panel);
    float* scales = job.memory + matrix.ScalesOffset(0, panel);
    for (int64_t j = 0; j < columns.size(); ++j) {
      const float* column = job.source.data + (columns.begin + j) * job.source.column_stride;
      const float scale = job.column_scales[columns.begin + j];
      int32_t sum = 0;
      for (int64_t first = 0; first < matrix.depth(); first += 4) {
        auto* word = reinterpret_cast<int8_t*>(out + matrix.WordOffset(first / 4, j, panel));
        for (int64_t k = first; k < std::min(matrix.depth(), first + 4); ++k) {
          word[k - first] =
              static_cast<int8_t>(std::rint(column[k * job.source.depth_stride] / scale));
          sum += word[k - first];
        }
      }
      scales[j] = scale * matrix.quantization().scale;
      // Each sum starts at this offset, which cancels the zero point of the left operand.
      scales[matrix.PanelWidth(panel) + j] = std::bit_cast<float>(-kernels::kInt8ZeroPoint * sum);
    }
  }
}

int64_t PrepareSize(const PackedMatrix& matrix, int64_t rows) {
  return rows * matrix.block_words() + kernels::kMaxLanes;
}

LeftBlock Prepare(const PackedMatrix& matrix, const float* left, int64_t pitch, int64_t rows,
                  int64_t, float* scratch) {
  const int64_t depth = matrix.depth();
  const int64_t words = matrix.block_words();
  const bool is_dense = pitch == depth && depth == 4 * words;
  Kernels().quantize(
      {left, pitch, scratch, words, is_dense ? 1 : rows, is_dense ? rows * depth : depth},
      matrix.quantization());
  return {scratch, words};
}

// The narrow microkernel saves an instruction for each 8 elements of depth, and has three more at
// its end.
bool SuitsNarrow(const GemmProblem& problem) {
  constexpr int64_t kBreakEvenDepth = 24;
  return Kernels().gemm_narrow_int8 != nullptr && FitsNarrow(problem.columns) &&
         problem.depth > kBreakEvenDepth;
}

}  // namespace

const GemmFormat& Int8Format() {
  static const GemmFormat format{
      .suffix = " int8",
      .suits = [](const GemmProblem&) { return Kernels().gemm_int8 != nullptr; },
      .panel_vectors = Kernels().panel_vectors,
      .deepest_block = INT32_MAX,
      .iteration_depth = 4,
      .is_int8 = true,
      .has_scales = true,
      .prepare_cycles = 3,
      .pack = Pack,
      .prepare_size = PrepareSize,
      .prepare = Prepare,
      .microkernel = Kernels().gemm_int8};
  return format;
}

const GemmFormat& NarrowInt8Format() {
  static const GemmFormat format = [] {
    GemmFormat narrow = Int8Format();
    narrow.suffix = " narrow int8";
    narrow.suits = SuitsNarrow;
    narrow.iteration_depth = 8;
    narrow.iteration_words = narrow.column_lanes = 2;
    narrow.microkernel = Kernels().gemm_narrow_int8;
    return narrow;
  }();
  return format;
}

}  // namespace skiff::cpu
