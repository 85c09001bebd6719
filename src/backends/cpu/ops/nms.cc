// Runs greedy NMS and Matrix NMS on rectangles. A box never affects a better one, so the boxes of
// all classes are visited together, best first, until no other can be among those that the image
// keeps. Most are then never sorted: threads find the best score of each short run of boxes, and a
// heap orders only the runs.
#include "reference/nms.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "backends/cpu/host.h"
#include "backends/cpu/ops/operations.h"
#include "base/limits.h"

namespace skiff::cpu {
namespace {

using reference::Detection;
using reference::kScoresHigher;

constexpr int32_t kRunBoxes = 4 * kernels::kMaxLanes;

struct Nms {
  ir::Nms limits;
  std::optional<ir::MatrixNms> matrix;
};

// Hands out the candidates of one image, best first.
class Candidates {
 public:
  // Each class has `count` scores, and in `tops` the best of each run.
  Candidates(const ir::Nms& op, int64_t classes, int64_t count, const float* scores,
             const float* tops)
      : op_(op), count_(count), scores_(scores), taken_(classes) {
    for (int32_t label = 0; label < classes; ++label) {
      for (int64_t first = 0; first < count; first += kRunBoxes, ++tops) {
        // NaN is never a candidate, but hides the other scores of its run.
        const float top = std::isnan(*tops) ? INFINITY : *tops;
        if (top > op.score_threshold && label != op.background)
          heap_.push_back({{top, label, static_cast<int32_t>(first)}, false});
      }
    }
    std::ranges::make_heap(heap_, IsWorse);
  }

  int64_t classes() const { return std::ssize(taken_); }

  std::optional<Detection> Next() {
    while (!heap_.empty()) {
      ticker_.Tick(kRunBoxes);
      std::ranges::pop_heap(heap_, IsWorse);
      const Run run = heap_.back();
      heap_.pop_back();
      if (taken_[run.best.label] == op_.candidates) continue;
      if (const Detection next = NextOf(run); next.box >= 0) {
        heap_.push_back({next, true});
        std::ranges::push_heap(heap_, IsWorse);
      }
      if (!run.is_open) continue;
      ++taken_[run.best.label];
      return run.best;
    }
    return {};
  }

 private:
  // Until a run is opened, `best` has only its top score and its first box.
  struct Run {
    Detection best;
    bool is_open;
  };

  static bool IsWorse(const Run& a, const Run& b) { return kScoresHigher(b.best, a.best); }

  // Returns the run's best box after `best`, or its very best if it is not open. The box is -1 if
  // none is above the threshold.
  Detection NextOf(const Run& run) const {
    const Detection& last = run.best;
    const int32_t first = last.box / kRunBoxes * kRunBoxes;
    const float* scores = scores_ + last.label * count_;
    Detection next{op_.score_threshold, last.label, -1};
    for (int32_t box = first; box < std::min(count_, int64_t{first} + kRunBoxes); ++box) {
      const float score = scores[box];
      if (score > next.score &&
          (!run.is_open || score < last.score || (score == last.score && box > last.box)))
        next = {score, last.label, box};
    }
    return next;
  }

  const ir::Nms& op_;
  int64_t count_;
  const float* scores_;
  Ints taken_;  // For each class.
  std::vector<Run> heap_;
  DeadlineTicker ticker_;
};

std::vector<Detection> Suppress(const ir::Nms& op, const float* boxes, Candidates& candidates) {
  std::vector survivors(candidates.classes(), reference::Survivors(op.normalized ? 0 : 1));
  std::vector<float> thresholds(candidates.classes(), op.overlap_threshold);
  std::vector<Detection> kept;
  while (std::ssize(kept) != op.keep) {
    const std::optional<Detection> next = candidates.Next();
    if (!next) break;
    const float* box = boxes + int64_t{4} * next->box;
    float& threshold = thresholds[next->label];
    if (!survivors[next->label].Allow(box, threshold)) continue;
    CheckDeadline();
    survivors[next->label].Add(box);
    kept.push_back(*next);
    if (op.eta < 1 && threshold > 0.5F) threshold *= op.eta;
  }
  std::ranges::sort(kept, reference::kByClass);
  return kept;
}

std::vector<Detection> Decay(const ir::MatrixNms& op, const float* boxes, Candidates& candidates) {
  std::vector decays(candidates.classes(), reference::Decays(op));
  // Decay raises only a negative score.
  const bool only_falls = op.limits.score_threshold >= 0;
  std::vector<Detection> kept;  // This is a heap, with the worst in front.
  while (std::optional<Detection> next = candidates.Next()) {
    const bool is_full = !kept.empty() && std::ssize(kept) == op.limits.keep;
    if (only_falls && next->score < (is_full ? kept.front().score : op.decayed_threshold)) break;
    next->score *= decays[next->label].Add(boxes + int64_t{4} * next->box);
    if (!(next->score > op.decayed_threshold)) continue;
    kept.push_back(*next);
    std::ranges::push_heap(kept, kScoresHigher);
    if (op.limits.keep < 0 || std::ssize(kept) <= op.limits.keep) continue;
    std::ranges::pop_heap(kept, kScoresHigher);
    kept.pop_back();
  }
  std::ranges::sort_heap(kept, kScoresHigher);
  return kept;
}

class NmsTask final : public Task {
 public:
  NmsTask(const Nms& op, const Call& call)
      : op_(op),
        boxes_(call.inputs[0]),
        scores_(call.inputs[1]),
        results_(call.outputs.begin(), call.outputs.end()),
        count_(scores_.shape[2]),
        classes_(count_ > 0 ? scores_.shape[1] : 0),
        runs_(CeilDiv(count_, kRunBoxes)) {
    Check(Volume(scores_.shape) <= INT32_MAX, "there are too many boxes");
    const int64_t rows = scores_.shape[0] * classes_;
    shared_bytes = rows * runs_ * sizeof(float);
    constexpr double kRunCycles = 30;  // An estimate.
    Divide(kRunCycles * rows * runs_, call.threads, rows);
  }

  void RunPart(int64_t part, const ThreadContext& context) const override {
    const Range rows = Range{0, scores_.shape[0] * classes_}.Part(part, parts);
    const int64_t whole = count_ / kRunBoxes;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const float* scores = scores_.Floats(context) + row * count_;
      float* tops = context.shared + row * runs_;
      Kernels().reduce_rows({scores, kRunBoxes, tops, 1, whole, kRunBoxes}, true);
      Kernels().reduce_rows(
          {scores + whole * kRunBoxes, 0, tops + whole, 1, runs_ - whole, count_ % kRunBoxes},
          true);
    }
  }

  void Finish(const ThreadContext& context) const override {
    for (const Operand& result : results_)
      std::fill_n(result.Bytes(context), Volume(result.shape) * SizeOf(result.dtype), std::byte{});
    float* row = results_[0].Floats(context);
    auto* index = reinterpret_cast<int32_t*>(results_[1].Bytes(context));
    for (int64_t image = 0; image < scores_.shape[0]; ++image) {
      const float* boxes = boxes_.Floats(context) + image * count_ * 4;
      Candidates candidates(op_.limits, classes_, count_,
                            scores_.Floats(context) + image * classes_ * count_,
                            context.shared + image * classes_ * runs_);
      const std::vector<Detection> kept = op_.matrix ? Decay(*op_.matrix, boxes, candidates)
                                                     : Suppress(op_.limits, boxes, candidates);
      reference::WriteDetections(kept, boxes, 4, image * count_, row, index);
      reinterpret_cast<int32_t*>(results_[2].Bytes(context))[image] =
          static_cast<int32_t>(kept.size());
    }
  }

 private:
  const Nms& op_;
  Operand boxes_;
  Operand scores_;
  std::vector<Operand> results_;
  int64_t count_;
  int64_t classes_;
  int64_t runs_;  // For each image and class.
};

}  // namespace

std::unique_ptr<Kernel> MakeNms(const Source& source) {
  const auto* matrix = source.node.As<ir::MatrixNms>();
  return MakeKernel<NmsTask>(matrix != nullptr ? Nms{matrix->limits, *matrix}
                                               : Nms{*source.node.As<ir::Nms>()});
}

}  // namespace skiff::cpu
