// Chooses the shape of the grid in which threads share a GEMM.
#include "backends/cpu/gemm/work_grid.h"

#include <algorithm>

#include "backends/cpu/host.h"

namespace skiff::cpu {
namespace {

// Into how many shares the threads best cut the columns; the threads of one share cut the rows. A
// thread takes the time to multiply its rows by its columns, to fetch and prepare those rows, and
// to fetch those weights. It also waits for the elements of the input that another core wrote, and
// for those of its result that another core will read. The constants are estimates for one word.
int64_t ColumnShares(const GemmWork& work, int64_t threads, const Call& call) {
  constexpr double kWeightCycles = 0.5;
  constexpr double kHandoverCycles = 0.8;
  const PackedMatrix& matrix = work.matrix;
  const int64_t panels = matrix.panels() * work.groups;
  const auto cycles = [&](int64_t shares) {
    const int64_t rows = CeilDiv(work.rows, threads / shares);
    const double matrices = static_cast<double>(CeilDiv(panels, shares)) / matrix.panels();
    const double multiplying = matrix.MicrokernelCycles(rows);
    const double preparing = work.prepares ? matrix.Cycles(rows) - multiplying : 0;
    const auto handed_over = [&](const Operand& operand, int64_t readers) {
      return (1 - 1.0 / std::max(shares, operand.column_shares)) * Volume(operand.shape) * readers /
             threads;
    };
    const double handovers =
        handed_over(call.inputs[0], CeilDiv(shares, work.groups)) + handed_over(call.outputs[0], 1);
    return matrices * (multiplying + matrix.hot_size() * kWeightCycles) +
           std::max(1.0, matrices) * (preparing + rows * matrix.depth() * work.row_cycles) +
           handovers * kHandoverCycles / work.repeats;
  };
  int64_t best = 1;
  for (int64_t shares = 2; shares <= std::min(threads, panels); ++shares) {
    if (cycles(shares) < cycles(best)) best = shares;
  }
  return best;
}

}  // namespace

WorkGrid::WorkGrid(const GemmWork& work, int64_t parts, const Call& call)
    : items_(work.items), panels_(work.matrix.panels() * work.groups) {
  const int64_t busy_threads = std::min<int64_t>(parts, call.threads);
  // With fewer items than threads, only more shares of the columns can keep them all busy.
  column_parts_ =
      std::max(ColumnShares(work, busy_threads, call), std::min(panels_, busy_threads / items_));
  const int64_t row_shares = busy_threads / column_parts_;
  cuts_ = std::clamp<int64_t>(items_ / row_shares / work.least_items, 1, parts / busy_threads);
  row_parts_ = std::min(items_, row_shares * cuts_);
}

}  // namespace skiff::cpu
