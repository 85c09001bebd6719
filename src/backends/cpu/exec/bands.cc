#include "backends/cpu/exec/bands.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "backends/cpu/host.h"

namespace skiff::cpu {
namespace {

constexpr int64_t kLongestChain = 24;

// An input of a step.
struct Use {
  int64_t step;
  size_t input;
};

// The steps and storages, as far as rows are concerned. Rows count through the whole batch.
class RowGraph {
 public:
  RowGraph(std::span<const BoundStep> steps, std::span<const BoundStorage> storages)
      : steps_(steps),
        storages_(storages),
        fits_ring_(storages.size()),
        readers_(storages.size()),
        writers_(storages.size()) {
    for (size_t i = 0; i < storages.size(); ++i)
      fits_ring_[i] = storages[i].may_be_ring && storages[i].shape.size() == 4;
    for (int64_t step = 0; step < std::ssize(steps); ++step) {
      const BoundStep& bound = steps[step];
      for (size_t i = 0; i < bound.inputs.size(); ++i) {
        const Operand& input = bound.inputs[i];
        readers_[input.storage].push_back({step, i});
        if (!fits_ring_[input.storage]) continue;
        // Only the first input may have other rows than the result, and then through a window.
        const bool is_aligned =
            IsBanded(step) && input.shape.size() == 4 && input.shape[0] == Shape(step)[0] &&
            (std::equal(input.shape.begin(), input.shape.end() - 1, Shape(step).begin()) ||
             (i == 0 && TaskOf(step).banding->has_window));
        fits_ring_[input.storage] = is_aligned && HasRowsOfStorage(input);
      }
      for (const Operand& output : bound.outputs) {
        writers_[output.storage].push_back(step);
        fits_ring_[output.storage] =
            fits_ring_[output.storage] && IsBanded(step) && HasRowsOfStorage(output);
      }
    }
  }

  int64_t size() const { return std::ssize(steps_); }
  bool IsBanded(int64_t step) const {
    return steps_[step].tasks.size() == 1 && TaskOf(step).banding;
  }
  const Task& TaskOf(int64_t step) const { return *steps_[step].tasks[0]; }
  const std::vector<Operand>& Inputs(int64_t step) const { return steps_[step].inputs; }
  int Target(int64_t step) const { return steps_[step].outputs[0].storage; }
  const Ints& Shape(int64_t step) const { return steps_[step].outputs[0].shape; }
  int64_t Height(int64_t step) const { return Shape(step)[1]; }
  bool FitsRing(int storage) const { return fits_ring_[storage]; }
  Range Life(int storage) const { return storages_[storage].steps; }
  const std::vector<Use>& Readers(int storage) const { return readers_[storage]; }
  const std::vector<int64_t>& Writers(int storage) const { return writers_[storage]; }
  int64_t RowBytes(int storage) const {
    return storages_[storage].shape[2] * storages_[storage].shape[3] * sizeof(float);
  }

  int64_t RowBytesOf(int64_t step) const {
    const Operand& result = steps_[step].outputs[0];
    return result.holds_bytes() ? RowBytes(result.storage)
                                : result.shape[2] * result.shape[3] * sizeof(float);
  }

  // How many rows the step computes in one call.
  int64_t BandRows(int64_t step) const {
    const Banding& banding = *TaskOf(step).banding;
    return std::min(Height(step),
                    RoundUp(CeilDiv(banding.cells, Shape(step)[2]), banding.multiple));
  }

  // Down to where a call of the step may start.
  int64_t AlignDown(int64_t step, int64_t row) const {
    return row - row % Height(step) % TaskOf(step).banding->multiple;
  }
  int64_t AlignUp(int64_t step, int64_t row) const {
    const int64_t y = row % Height(step);
    return row - y + std::min(Height(step), RoundUp(y, TaskOf(step).banding->multiple));
  }

  Range RowsRead(const Use& use, Range rows) const {
    if (use.input > 0) return rows;
    const int64_t height = Height(use.step);
    const auto under = [&](int64_t row) {
      const Range local = TaskOf(use.step).InputRows({row % height, row % height + 1});
      const int64_t first = row / height * Inputs(use.step)[0].shape[1];
      return Range{first + local.begin, first + local.end};
    };
    return {under(rows.begin).begin, under(rows.end - 1).end};
  }

 private:
  // Whether the operand is the storage's image, or some channels of it, row for row.
  bool HasRowsOfStorage(const Operand& operand) const {
    const Ints& whole = storages_[operand.storage].shape;
    const int64_t row = whole[2] * whole[3];
    return operand.shape[0] == whole[0] && operand.shape[1] == whole[1] && whole[1] > 1 &&
           operand.shape[2] > 1 && operand.strides[3] <= 1 && operand.strides[1] == row &&
           operand.shape[2] * operand.strides[2] == row &&
           (whole[0] == 1 || operand.strides[0] == whole[1] * row);
  }

  std::span<const BoundStep> steps_;
  std::span<const BoundStorage> storages_;
  std::vector<bool> fits_ring_;
  std::vector<std::vector<Use>> readers_;
  std::vector<std::vector<int64_t>> writers_;
};

// The cycles that a ring saves on an image of `bytes`: by keeping it in the core's own cache, and
// by keeping it out of main memory, which even a ring that outgrows that cache does.
double CacheCycles(double bytes, int threads) {
  return bytes < threads * ThisHost().cache_bytes / 4.0 ? 0 : bytes / 16;
}
double MemoryCycles(double bytes) { return bytes < 8.0 * ThisHost().cache_bytes ? 0 : bytes / 8; }

// Calls offer(begin, cycles saved, strips) for each chain that can end at `end`.
template <typename Offer>
void ForChainsEndingAt(const RowGraph& graph, int64_t end, int threads, Offer offer) {
  const double cache = ThisHost().cache_bytes;
  std::vector<double> shared_rows;  // That two neighbouring strips both compute; from the end.
  double saved_in_cache = 0;
  double saved_anyway = 0;
  double cycles = 0;
  double cut_cycles = 0;  // That each cut between strips adds.
  double uneven_cycles = 0;
  double footprint = 0;
  int64_t latest_begin = end - 2;
  for (int64_t step = end - 1;
       step >= std::max<int64_t>(0, end - kLongestChain) && graph.IsBanded(step); --step) {
    const Ints& shape = graph.Shape(step);
    const Task& task = graph.TaskOf(step);
    const int target = graph.Target(step);
    const double rows = shape[0] * shape[1];
    double shared = 0;
    int64_t window = 0;
    for (const Use& use : graph.Readers(target)) {
      if (use.step <= step || use.step >= end) continue;
      if (!graph.FitsRing(target) || graph.Life(target).end > end) return;
      latest_begin = std::min(latest_begin, graph.Life(target).begin);
      const int64_t middle =
          graph.AlignDown(use.step, (graph.Height(use.step) - graph.BandRows(use.step)) / 2);
      const int64_t read = graph.RowsRead(use, {middle, middle + graph.BandRows(use.step)}).size();
      const double ratio = static_cast<double>(shape[1]) / graph.Height(use.step);
      shared =
          std::max(shared, (shared_rows[end - 1 - use.step] - graph.BandRows(use.step)) * ratio +
                               read + task.banding->multiple - 1);
      window = std::max<int64_t>(window, read + 1);
    }
    shared_rows.push_back(shared);
    cycles += task.cycles;
    footprint += task.banding->cache_bytes;
    if (window > 0) {
      const double row_bytes = graph.RowBytesOf(step);
      footprint += (window + graph.BandRows(step) - 2) * row_bytes;
      saved_in_cache += CacheCycles(rows * row_bytes, threads);
      saved_anyway += MemoryCycles(rows * row_bytes);
      cut_cycles += task.cycles * shared / rows;
    } else {
      // Strips of whole bands are uneven.
      const double units = rows / task.banding->multiple;
      uneven_cycles += task.cycles * (std::ceil(units / threads) * threads / units - 1);
    }
    const int64_t cuts =
        threads - std::gcd<int64_t>(shape[0], threads);  // Those between images are free.
    const double gain = saved_in_cache * std::min(1.0, 0.8 * cache / footprint) + saved_anyway -
                        cut_cycles * cuts - uneven_cycles;
    // Spare strips let a fast core relieve a slow one, which is worth a fiftieth more work.
    const double spare =
        threads == 1 ? 0 : std::min(3.0, cycles / 50 / (cut_cycles * threads + 1e4));
    if (step <= latest_begin && gain > 0)
      offer(step, gain, threads * (1 + static_cast<int>(spare)));
  }
}

// Orders the bands of one strip so that each is computed just before it is needed.
class StripScheduler {
 public:
  StripScheduler(const RowGraph& graph, Range steps, std::map<int, int64_t>& ring_rows)
      : graph_(graph), steps_(steps), ring_rows_(ring_rows), left_(steps.size()) {}

  std::vector<Band> Schedule(int64_t strip, int64_t strips) {
    std::vector<int64_t> results;
    for (int64_t step = steps_.end - 1; step >= steps_.begin; --step) {
      if (ring_rows_.contains(graph_.Target(step))) {
        Left(step) = RowsNeeded(step);
      } else {
        const auto cut = [&](int64_t i) {
          const int64_t rows = graph_.Shape(step)[0] * graph_.Height(step);
          return graph_.AlignDown(
              step, std::min(rows, rows * i / strips +
                                       (i > 0 ? graph_.TaskOf(step).banding->multiple / 2 : 0)));
        };
        Left(step) = {cut(strip), cut(strip + 1)};
        results.push_back(step);
      }
    }
    // The result that is furthest behind goes next, which keeps the rings short.
    const auto progress = [&](int64_t step) {
      return static_cast<double>(Left(step).begin) / graph_.Height(step);
    };
    while (true) {
      std::erase_if(results, [&](int64_t step) { return Left(step).size() <= 0; });
      if (results.empty()) return std::move(bands_);
      RunNextBand(std::ranges::min(results, {}, progress));
    }
  }

 private:
  Range& Left(int64_t step) { return left_[step - steps_.begin]; }

  Range RowsNeeded(int64_t step) {
    Range rows{INT64_MAX, 0};
    for (const Use& use : graph_.Readers(graph_.Target(step))) {
      if (use.step <= step || Left(use.step).size() <= 0) continue;
      const Range read = graph_.RowsRead(use, Left(use.step));
      rows = {std::min(rows.begin, read.begin), std::max(rows.end, read.end)};
    }
    return rows.size() <= 0
               ? Range{}
               : Range{graph_.AlignDown(step, rows.begin), graph_.AlignUp(step, rows.end)};
  }

  void RunNextBand(int64_t step) {
    const int64_t first = Left(step).begin;
    const Range rows{first, std::min({Left(step).end, first + graph_.BandRows(step),
                                      RoundUp(first + 1, graph_.Height(step))})};
    const std::vector<Operand>& inputs = graph_.Inputs(step);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!ring_rows_.contains(inputs[i].storage)) continue;
      const int64_t needed = graph_.RowsRead({step, i}, rows).end;
      for (int64_t writer : graph_.Writers(inputs[i].storage)) {
        while (writer < step && Left(writer).begin < std::min(needed, Left(writer).end))
          RunNextBand(writer);
      }
    }
    if (const auto ring = ring_rows_.find(graph_.Target(step)); ring != ring_rows_.end()) {
      int64_t oldest = rows.begin;
      for (const Use& use : graph_.Readers(ring->first)) {
        if (Left(use.step).size() > 0)
          oldest = std::min(oldest, graph_.RowsRead(use, Left(use.step)).begin);
      }
      ring->second = std::max(ring->second, rows.end - oldest);
    }
    Left(step).begin = rows.end;
    bands_.push_back({step, rows});
  }

  const RowGraph& graph_;
  Range steps_;
  std::map<int, int64_t>& ring_rows_;
  std::vector<Range> left_;  // For each step, the rows that it has yet to compute.
  std::vector<Band> bands_;
};

Chain Schedule(const RowGraph& graph, Range steps, int strips) {
  std::map<int, int64_t> ring_rows;
  for (int64_t step = steps.begin; step < steps.end; ++step) {
    const int target = graph.Target(step);
    if (std::ranges::any_of(graph.Readers(target), [&](const Use& use) {
          return use.step > step && use.step < steps.end;
        }))
      ring_rows[target] = 1;
  }
  Chain chain{steps};
  for (int strip = 0; strip < strips; ++strip)
    chain.strips.push_back(StripScheduler(graph, steps, ring_rows).Schedule(strip, strips));
  for (const auto& [storage, rows] : ring_rows)
    chain.rings.push_back({storage, rows, RoundUp(rows * graph.RowBytes(storage), kAlignment)});
  return chain;
}

}  // namespace

std::vector<Chain> PlanChains(std::span<const BoundStep> steps,
                              std::span<const BoundStorage> storages, int threads) {
  const bool has_large_image = std::ranges::any_of(storages, [&](const BoundStorage& storage) {
    return storage.may_be_ring && storage.shape.size() == 4 &&
           CacheCycles(4.0 * Volume(storage.shape), threads) > 0;
  });
  if (!has_large_image) return {};

  // The best way to cut each prefix of the steps into chains and single steps.
  struct Prefix {
    double gain = 0;
    int64_t last_begin = 0;
    int strips = 0;
  };
  const RowGraph graph(steps, storages);
  std::vector<Prefix> best(steps.size() + 1);
  for (int64_t end = 1; end <= graph.size(); ++end) {
    best[end] = {best[end - 1].gain, end - 1};
    ForChainsEndingAt(graph, end, threads, [&](int64_t begin, double gain, int strips) {
      if (best[begin].gain + gain > best[end].gain)
        best[end] = {best[begin].gain + gain, begin, strips};
    });
  }
  std::vector<Chain> chains;
  for (int64_t end = graph.size(); end > 0; end = best[end].last_begin) {
    if (end - best[end].last_begin > 1)
      chains.push_back(Schedule(graph, {best[end].last_begin, end}, best[end].strips));
  }
  std::ranges::reverse(chains);
  return chains;
}

}  // namespace skiff::cpu
