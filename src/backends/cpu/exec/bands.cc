// Chooses the chains with a cost model, and schedules the bands of each strip.
#include "backends/cpu/exec/bands.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "backends/cpu/host.h"

namespace skiff::cpu {
namespace {

// This bounds the time that planning takes.
constexpr int64_t kLongestChain = 24;

// An input of a step.
struct Use {
  int64_t step;
  size_t input;
};

// Tells which rows each step reads and writes, and which storages could be rings. Rows are numbered
// through the whole batch.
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
        // An input must match the result row for row, unless it is the first and is read through a
        // window.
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
  bool IsReadIn(int storage, Range steps) const {
    return std::ranges::any_of(readers_[storage], [&](const Use& use) {
      return use.step >= steps.begin && use.step < steps.end;
    });
  }
  int64_t RowBytes(int storage) const {
    return storages_[storage].shape[2] * storages_[storage].shape[3] * sizeof(float);
  }

  // The size of a row of the step's result, which may be only some channels of its storage.
  int64_t RowBytesOf(int64_t step) const {
    const Operand& result = steps_[step].outputs[0];
    return result.shape[2] * result.row_words() * sizeof(float);
  }

  // How many rows the step computes in one call.
  int64_t BandRows(int64_t step) const {
    const Banding& banding = *TaskOf(step).banding;
    return std::min(Height(step),
                    RoundUp(CeilDiv(banding.cells, Shape(step)[2]), banding.multiple));
  }

  // These round a row to one at which a band of the step may start.
  int64_t AlignDown(int64_t step, int64_t row) const {
    return row - row % Height(step) % TaskOf(step).banding->multiple;
  }
  int64_t AlignUp(int64_t step, int64_t row) const {
    const int64_t y = row % Height(step);
    return row - y + std::min(Height(step), RoundUp(y, TaskOf(step).banding->multiple));
  }

  // The rows of an input that are needed for these rows of the step's result.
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

// The cost model of a chain, in cycles:
//
//   gain = cache saving * min(1, kUsableCache * L2 size / footprint) + memory saving
//          - cuts * cycles per cut - imbalance
//
// Each image that becomes a ring saves the time to move it beyond the L2 cache and back, and if it
// is huge, to main memory and back. The first saving shrinks when the chain's rings, weights and
// scratch (its footprint) outgrow that cache. At each cut between two strips, both compute the rows
// that they share. The imbalance is the wait for the longest strip. All the constants are
// estimates.
constexpr double kCacheBytesPerCycle = 16;
constexpr double kMemoryBytesPerCycle = 8;
constexpr double kUsableCache = 0.8;
// An image stays in the L2 caches without a ring if it takes less than this share of them.
constexpr double kCachedShare = 0.5;
// An image goes out to main memory if it is this many times the size of one L2 cache.
constexpr double kUncachedMultiple = 8;
// Spare strips let a fast core relieve a slow one. They may add this share to the chain's work,
// where a round of strips costs its cuts and kRoundCycles.
constexpr double kSpareWork = 0.02;
constexpr double kRoundCycles = 1e4;
constexpr double kMostSpareRounds = 3;

double CacheSaving(double image_bytes, int threads) {
  const bool is_cached = image_bytes < threads * ThisHost().cache_bytes * kCachedShare;
  return is_cached ? 0 : image_bytes / kCacheBytesPerCycle;
}

double MemorySaving(double image_bytes) {
  const bool is_cached = image_bytes < kUncachedMultiple * ThisHost().cache_bytes;
  return is_cached ? 0 : image_bytes / kMemoryBytesPerCycle;
}

// How the later steps of a chain read the result of one step.
struct Demand {
  int64_t window_rows = 0;  // One more than the most rows that a band reads; 0 if none reads any.
  double shared_rows = 0;   // The rows that two neighbouring strips both need.
};

// The terms of the cost model, summed over the steps of a chain.
class ChainCost {
 public:
  ChainCost(const RowGraph& graph, int threads) : graph_(graph), threads_(threads) {}

  void Add(int64_t step, const Demand& demand) {
    const Task& task = graph_.TaskOf(step);
    const double rows = graph_.Shape(step)[0] * graph_.Height(step);
    work_ += task.cycles;
    footprint_ += task.banding->cache_bytes;
    if (demand.window_rows > 0) {
      // The step writes a ring, which holds a reader's window and one more band.
      const double row_bytes = graph_.RowBytesOf(step);
      footprint_ += (demand.window_rows + graph_.BandRows(step) - 2) * row_bytes;
      cache_saving_ += CacheSaving(rows * row_bytes, threads_);
      memory_saving_ += MemorySaving(rows * row_bytes);
      cycles_per_cut_ += task.cycles * demand.shared_rows / rows;
    } else {
      // The step writes a result of the chain, which threads can share only in whole units of rows.
      const double units = rows / task.banding->multiple;
      imbalance_ += task.cycles * (std::ceil(units / threads_) * threads_ / units - 1);
    }
  }

  double Gain(int64_t batch) const {
    // A cut between two images of the batch shares no rows, and so does not count.
    const int64_t cuts = threads_ - std::gcd<int64_t>(batch, threads_);
    const double cached_share = std::min(1.0, kUsableCache * ThisHost().cache_bytes / footprint_);
    return cache_saving_ * cached_share + memory_saving_ - cycles_per_cut_ * cuts - imbalance_;
  }

  int Strips() const {
    if (threads_ == 1) return 1;
    const double spare_rounds = kSpareWork * work_ / (cycles_per_cut_ * threads_ + kRoundCycles);
    return threads_ * (1 + static_cast<int>(std::min(kMostSpareRounds, spare_rounds)));
  }

 private:
  const RowGraph& graph_;
  int threads_;
  double work_ = 0;
  double footprint_ = 0;  // In bytes; the other terms are in cycles.
  double cache_saving_ = 0;
  double memory_saving_ = 0;
  double cycles_per_cut_ = 0;
  double imbalance_ = 0;
};

// `later` has the demands on the chain's steps after `step`, from its last step backwards.
Demand DemandOn(const RowGraph& graph, int64_t step, std::span<const Demand> later) {
  const int64_t last = step + std::ssize(later);
  Demand demand;
  for (const Use& use : graph.Readers(graph.Target(step))) {
    if (use.step <= step || use.step > last) continue;
    // A band in the middle of the image is typical, as padding does not shorten its window.
    const int64_t band = graph.BandRows(use.step);
    const int64_t middle = graph.AlignDown(use.step, (graph.Height(use.step) - band) / 2);
    const int64_t read = graph.RowsRead(use, {middle, middle + band}).size();
    // The reader's own shared rows are scaled to this image, and widened by its window and by the
    // alignment of this step's bands.
    const double ratio = static_cast<double>(graph.Height(step)) / graph.Height(use.step);
    const double shared = (later[last - use.step].shared_rows - band) * ratio + read +
                          graph.TaskOf(step).banding->multiple - 1;
    demand = {std::max(demand.window_rows, read + 1), std::max(demand.shared_rows, shared)};
  }
  return demand;
}

// Calls offer(first step, gain, strips) for each profitable chain whose last step is `end - 1`.
template <typename Offer>
void ForChainsEndingAt(const RowGraph& graph, int64_t end, int threads, Offer offer) {
  ChainCost cost(graph, threads);
  std::vector<Demand> demands;
  int64_t latest_begin = end - 2;  // A chain has two steps or more, and all users of its rings.
  for (int64_t step = end - 1;
       step >= std::max<int64_t>(0, end - kLongestChain) && graph.IsBanded(step); --step) {
    const int target = graph.Target(step);
    if (graph.IsReadIn(target, {step + 1, end})) {
      if (!graph.FitsRing(target) || graph.Life(target).end > end) return;
      latest_begin = std::min(latest_begin, graph.Life(target).begin);
    }
    demands.push_back(DemandOn(graph, step, demands));
    cost.Add(step, demands.back());
    const double gain = cost.Gain(graph.Shape(step)[0]);
    if (step <= latest_begin && gain > 0) offer(step, gain, cost.Strips());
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

  // The rows of the step's result that its readers need for this strip.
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

  // Schedules the step's next band after the bands that it reads, and makes its ring large enough.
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
    if (graph.IsReadIn(target, {step + 1, steps.end})) ring_rows[target] = 1;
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
           CacheSaving(4.0 * Volume(storage.shape), threads) > 0;
  });
  if (!has_large_image) return {};

  // Dynamic programming finds the best way to cut each prefix of the steps into chains and single
  // steps.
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
