// Runs greedy NMS on rectangles. A box never affects a better one, so the boxes of all classes are
// visited together, best first, until the image has as many as it may keep. Most are then never
// sorted: threads find the best score of each short run of boxes, and a heap orders only the runs.
#include "reference/nms.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "backends/cpu/host.h"
#include "backends/cpu/ops/operations.h"
#include "base/limits.h"

namespace skiff::cpu {
namespace {

using reference::Detection;

constexpr int64_t kRunBoxes = 4 * kernels::kMaxLanes;

struct Class {
  reference::Survivors survivors;
  float threshold;
  int64_t candidates = 0;
};

class NmsTask final : public Task {
 public:
  NmsTask(const ir::Nms& op, const Call& call)
      : op_(op),
        boxes_(call.inputs[0]),
        scores_(call.inputs[1]),
        results_(call.outputs.begin(), call.outputs.end()),
        classes_(scores_.shape[1]),
        count_(scores_.shape[2]),
        runs_(CeilDiv(count_, kRunBoxes)) {
    Check(Volume(scores_.shape) <= INT32_MAX, "there are too many boxes");
    shared_bytes = scores_.rows() * runs_ * sizeof(float);
    constexpr double kRunCycles = 30;  // An estimate.
    Divide(kRunCycles * scores_.rows() * runs_, call.threads, scores_.rows());
  }

  void RunPart(int64_t part, const ThreadContext& context) const override {
    const Range rows = Range{0, scores_.rows()}.Part(part, parts);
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
      std::vector<Detection> kept =
          Detect(boxes, scores_.Floats(context) + image * classes_ * count_,
                 context.shared + image * classes_ * runs_);
      std::ranges::sort(kept, reference::kByClass);
      reference::WriteDetections(kept, boxes, 4, image * count_, row, index);
      reinterpret_cast<int32_t*>(results_[2].Bytes(context))[image] =
          static_cast<int32_t>(kept.size());
    }
  }

 private:
  // A run of boxes in the heap. Until it is opened, `best` has only the score and the first box.
  struct Run {
    Detection best;
    bool is_open;
  };

  // Returns the best box in the run of `last` that comes after it, or its first if that is not
  // open. The box is -1 if none is above the threshold.
  Detection NextOf(const Run& last, const float* scores) const {
    const int32_t first = last.best.box / kRunBoxes * kRunBoxes;
    scores += last.best.label * count_;
    Detection next{op_.score_threshold, last.best.label, -1};
    for (int32_t box = first; box < std::min(count_, first + kRunBoxes); ++box) {
      const float score = scores[box];
      if (score > next.score && (!last.is_open || score < last.best.score ||
                                 (score == last.best.score && box > last.best.box)))
        next = {score, next.label, box};
    }
    return next;
  }

  std::vector<Detection> Detect(const float* boxes, const float* scores, const float* tops) const {
    std::vector<Run> heap;
    for (int32_t label = 0; label < classes_; ++label) {
      for (int64_t run = 0; run < runs_ && label != op_.background; ++run) {
        // NaN is never a candidate, but hides the other scores of its run.
        const float top =
            std::isnan(tops[label * runs_ + run]) ? INFINITY : tops[label * runs_ + run];
        if (top > op_.score_threshold)
          heap.push_back({{top, label, static_cast<int32_t>(run * kRunBoxes)}, false});
      }
    }
    const auto is_worse = [](const Run& a, const Run& b) {
      return reference::kScoresHigher(b.best, a.best);
    };
    std::ranges::make_heap(heap, is_worse);
    std::vector<Class> classes(
        count_ > 0 ? classes_ : 0,
        {reference::Survivors(op_.normalized ? 0 : 1), op_.overlap_threshold});
    std::vector<Detection> kept;
    for (DeadlineTicker ticker; !heap.empty() && std::ssize(kept) != op_.keep; ticker.Tick()) {
      std::ranges::pop_heap(heap, is_worse);
      const Run run = heap.back();
      heap.pop_back();
      Class& own = classes[run.best.label];
      if (own.candidates == op_.candidates) continue;
      if (run.is_open) {
        ++own.candidates;
        if (const float* box = boxes + int64_t{4} * run.best.box;
            own.survivors.Allow(box, own.threshold)) {
          CheckDeadline();
          own.survivors.Add(box);
          kept.push_back(run.best);
          if (op_.eta < 1 && own.threshold > 0.5F) own.threshold *= op_.eta;
        }
      }
      if (const Detection next = NextOf(run, scores); next.box >= 0) {
        heap.push_back({next, true});
        std::ranges::push_heap(heap, is_worse);
      }
    }
    return kept;
  }

  const ir::Nms& op_;
  Operand boxes_;
  Operand scores_;
  std::vector<Operand> results_;
  int64_t classes_;
  int64_t count_;
  int64_t runs_;  // For each image and class.
};

}  // namespace

std::unique_ptr<Kernel> MakeNms(const Source& source) {
  return MakeKernel<NmsTask>(*source.node.As<ir::Nms>());
}

}  // namespace skiff::cpu
