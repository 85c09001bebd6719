// The reference kernels for non-maximum suppression (NMS): the greedy one and Matrix NMS.
#include "reference/nms.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/limits.h"
#include "reference/kernels.h"
#include "reference/polygons.h"

namespace skiff::reference {
namespace {

void KeepBest(std::vector<Detection>& detections, int64_t limit) {
  if (limit < 0 || limit >= std::ssize(detections)) return;
  std::ranges::nth_element(detections, detections.begin() + limit, kScoresHigher);
  detections.resize(limit);
}

// Most pairs of boxes are apart, but on an unpredictable side, so the four tests share one branch.
bool AreApart(const float* a, const float* b) {
  return int{b[0] > a[2]} + int{b[2] < a[0]} + int{b[1] > a[3]} + int{b[3] < a[1]} > 0;
}

inline float Iou(const float* a, const float* b, float extra) {
  if (AreApart(a, b)) return 0;
  const float shared = (std::min(a[2], b[2]) - std::max(a[0], b[0]) + extra) *
                       (std::min(a[3], b[3]) - std::max(a[1], b[1]) + extra);
  return shared / (Area(a, extra) + Area(b, extra) - shared);
}

// Appends the survivors among one class's candidates, best first. A box has `width` coordinates.
void GreedyNms(const ir::Nms& op, size_t width, const float* boxes,
               const std::vector<Detection>& candidates, std::vector<Detection>& kept) {
  const int64_t first = std::ssize(kept);
  Survivors survivors(op.normalized ? 0 : 1);
  float threshold = op.overlap_threshold;
  for (const Detection& candidate : candidates) {
    CheckDeadline();
    // Later survivors could not be among the image's best.
    if (std::ssize(kept) - first == op.keep) break;
    const float* box = boxes + width * candidate.box;
    const auto allows = [&](const Detection& other) {
      return PolygonIou({box, width}, {boxes + width * other.box, width}) <= threshold;
    };
    if (!(width == 4 ? survivors.Allow(box, threshold)
                     : std::all_of(kept.begin() + first, kept.end(), allows)))
      continue;
    if (width == 4) survivors.Add(box);
    kept.push_back(candidate);
    if (op.eta < 1 && threshold > 0.5F) threshold *= op.eta;
  }
}

// Appends one class's candidates, with their scores decayed.
void MatrixNms(const ir::MatrixNms& op, const float* boxes,
               const std::vector<Detection>& candidates, std::vector<Detection>& kept) {
  Decays decays(op);
  for (Detection candidate : candidates) {
    candidate.score *= decays.Add(boxes + int64_t{4} * candidate.box);
    if (candidate.score > op.decayed_threshold) kept.push_back(candidate);
  }
}

// Calls `nms` on each class's candidates, best first. `order` sorts what is kept of an image.
template <typename Nms, typename Order>
void Detect(const ir::Nms& op, const Call& call, bool keeps_scores, Nms nms, Order order) {
  const Ints& shape = call.in[1].shape();
  const int64_t count = shape[2];
  const int64_t width = call.in[0].shape()[2];
  Check(CountCells(shape) <= INT32_MAX, "there are too many boxes");
  for (Tensor& result : call.out)
    std::fill_n(static_cast<std::byte*>(result.raw()), result.bytes(), std::byte{});
  auto* row = call.out[0].data<float>();
  auto* index = call.out[1].data<int32_t>();
  std::vector<Detection> candidates;
  std::vector<Detection> kept;
  // Greedy NMS keeps scores as they are, and a box never affects a better one.
  const bool can_prune = keeps_scores && op.keep > 0;
  for (int64_t image = 0; image < shape[0]; ++image) {
    const float* boxes = call.in[0].data<float>() + image * count * width;
    kept.clear();
    float least = op.score_threshold;
    for (int32_t label = 0; label < shape[1]; ++label) {
      if (label == op.background) continue;
      const float* scores = call.in[1].data<float>() + (image * shape[1] + label) * count;
      candidates.clear();
      for (int32_t box = 0; box < count; ++box) {
        if (scores[box] > least) candidates.push_back({scores[box], label, box});
      }
      KeepBest(candidates, op.candidates);
      std::ranges::sort(candidates, kScoresHigher);
      nms(boxes, candidates, kept);
      if (!can_prune || std::ssize(kept) < op.keep) continue;
      // The later classes need only the boxes that would displace one of these.
      KeepBest(kept, op.keep);
      least = std::ranges::min(kept, {}, &Detection::score).score;
    }
    KeepBest(kept, op.keep);
    std::ranges::sort(kept, order);
    WriteDetections(kept, boxes, width, image * count, row, index);
    call.out[2].data<int32_t>()[image] = static_cast<int32_t>(kept.size());
  }
}

}  // namespace

float Decays::Add(const float* box) {
  CheckDeadline();
  const float extra = op_.limits.normalized ? 0 : 1;
  float most = 0;
  float decay = 1;
  for (const Seen& better : seen_) {
    const float overlap = Iou(box, better.box, extra);
    if (overlap == 0 && op_.sigma >= 0) continue;  // Its decay is at least 1.
    most = std::max(most, overlap);
    decay = std::min(
        decay, op_.gaussian ? std::exp((better.most * better.most - overlap * overlap) * op_.sigma)
                            : (1 - overlap) / (1 - better.most));
  }
  seen_.push_back({box, most});
  return decay;
}

void WriteDetections(std::span<const Detection> detections, const float* boxes, int64_t width,
                     int64_t first_box, float*& row, int32_t*& index) {
  for (const Detection& detection : detections) {
    *row++ = static_cast<float>(detection.label);
    *row++ = detection.score;
    row = std::copy_n(boxes + width * detection.box, width, row);
    *index++ = static_cast<int32_t>(first_box + detection.box);
  }
}

void Run(const ir::Nms& op, const Call& call) {
  Detect(op, call, true, std::bind_front(GreedyNms, op, call.in[0].shape()[2]), kByClass);
}

void Run(const ir::MatrixNms& op, const Call& call) {
  Detect(op.limits, call, false, std::bind_front(MatrixNms, op), kScoresHigher);
}

}  // namespace skiff::reference
