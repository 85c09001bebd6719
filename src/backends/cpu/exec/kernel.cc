// Cuts tasks into parts, and gives kernels the constants of their nodes.
#include "backends/cpu/exec/kernel.h"

namespace skiff::cpu {

void Task::Divide(double cost, int threads, int64_t most) {
  constexpr double kLeastCycles = 2e3;
  constexpr double kLargeCycles = 2e5;
  constexpr double kMostShares = 8;
  constexpr double kMostCycles = 1e8;
  cycles = cost;
  const double shares =
      std::max(threads == 1 ? 1 : std::clamp(cost / threads / kLargeCycles, 1.0, kMostShares),
               cost / threads / kMostCycles);
  parts = std::min<int64_t>(threads * static_cast<int64_t>(shares),
                            static_cast<int64_t>(cost / kLeastCycles));
  parts = std::max<int64_t>(1, std::min(parts, most));
}

void Task::FollowColumns(const Call& call, int64_t columns, int64_t rows) {
  const int64_t busy_threads = std::min<int64_t>(parts, call.threads);
  column_shares = std::min({std::max(call.inputs[0].column_shares, busy_threads / rows),
                            busy_threads, CeilDiv(columns, kernels::kMaxLanes)});
  // Several parts for one thread would lie side by side in the grid, and so mix up the shares.
  parts = column_shares * std::min(rows, column_shares > 1 ? busy_threads / column_shares : parts);
}

Tensor Source::Constant(int input) const { return store.Evaluate(node.inputs[input]); }

}  // namespace skiff::cpu
