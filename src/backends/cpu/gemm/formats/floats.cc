// The formats that multiply floats as they are: the plain one, and the narrow and grouped ones for
// few columns.
#include "backends/cpu/gemm/packed_matrix.h"
#include "backends/cpu/host.h"

namespace skiff::cpu {
namespace {

void PackPlain(const PackJob& job) {
  const MatrixView& source = job.source;
  const int64_t depth = job.matrix.Block(job.block).size();
  for (int64_t panel = 0; panel < job.matrix.panels(); ++panel) {
    const Range columns = job.matrix.Panel(panel);
    const float* corner = source.data + columns.begin * source.column_stride;
    float* out = job.memory + job.matrix.PanelOffset(job.block, panel);
    const int64_t width = job.matrix.PanelWidth(panel);
    if (source.column_stride == 1)
      Kernels().copy({corner, source.depth_stride, out, width, depth, columns.size()});
    else
      Kernels().transpose({corner, source.column_stride, out, width, columns.size(), depth});
  }
}

void PackNarrow(const PackJob& job) {
  const MatrixView& source = job.source;
  float* panel = job.memory + job.matrix.PanelOffset(job.block, 0);
  for (int64_t k = 0; k < job.matrix.Block(job.block).size(); ++k) {
    float* pairs = panel + job.matrix.WordOffset(k, 0, 0);
    for (int64_t j = 0; j < job.matrix.columns(); ++j)
      pairs[2 * j] = source.data[k * source.depth_stride + j * source.column_stride];
  }
}

// Adding up lanes at the end is fixed work, which a shallow GEMM does not earn back.
bool SuitsNarrow(const GemmProblem& problem) {
  constexpr int64_t kLeastDepth = 8;
  return Kernels().gemm_narrow != nullptr && problem.depth >= kLeastDepth &&
         problem.depth % 2 == 0 && FitsNarrow(problem.columns);
}

}  // namespace

const GemmFormat& PlainFormat() {
  static const GemmFormat format{.suffix = "",
                                 .suits = [](const GemmProblem&) { return true; },
                                 .panel_vectors = Kernels().panel_vectors,
                                 .deepest_block = DeepestBlockWords(),
                                 .pack = PackPlain,
                                 .microkernel = Kernels().gemm};
  return format;
}

const GemmFormat& NarrowFormat() {
  static const GemmFormat format{.suffix = " narrow",
                                 .suits = SuitsNarrow,
                                 .panel_vectors = Kernels().panel_vectors,
                                 .deepest_block = DeepestBlockWords(),
                                 .iteration_depth = 2,
                                 .iteration_words = 2,
                                 .column_lanes = 2,
                                 .pack = PackNarrow,
                                 .microkernel = Kernels().gemm_narrow};
  return format;
}

const GemmFormat& GroupedFormat() {
  static const GemmFormat format = [] {
    GemmFormat grouped = NarrowFormat();
    grouped.suffix = " grouped";
    grouped.suits = [](const GemmProblem& problem) { return problem.is_grouped; };
    grouped.microkernel = Kernels().gemm_grouped;
    return grouped;
  }();
  return format;
}

}  // namespace skiff::cpu
