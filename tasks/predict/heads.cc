#include "predict/heads.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

namespace skiff::tasks {
namespace {

// PaddleDetection's deploy script looks at no more of PicoDet's boxes of one class.
constexpr int kPyramidCandidates = 200;

using ByClass = std::map<int, std::vector<Box>>;

float Area(float width, float height) { return std::max(width, 0.0F) * std::max(height, 0.0F); }

float Overlap(const Box& a, const Box& b) {
  const float shared = Area(std::min(a.right, b.right) - std::max(a.left, b.left),
                            std::min(a.bottom, b.bottom) - std::max(a.top, b.top));
  return shared / (Area(a.right - a.left, a.bottom - a.top) +
                   Area(b.right - b.left, b.bottom - b.top) - shared);
}

std::vector<Box> Suppress(ByClass classes, int candidates, const Suppression& suppression) {
  std::vector<Box> kept;
  for (auto& [id, boxes] : classes) {
    SortByScore(boxes);
    boxes.resize(std::min<size_t>(boxes.size(), candidates));
    const int64_t first = std::ssize(kept);
    for (const Box& box : boxes) {
      const auto hides = [&](const Box& better) {
        return Overlap(better, box) > suppression.overlap;
      };
      if (std::ssize(kept) - first == suppression.kept) break;
      if (std::none_of(kept.begin() + first, kept.end(), hides)) kept.push_back(box);
    }
  }
  return kept;
}

void MapToPicture(const Canvas& canvas, std::vector<Box>& boxes) {
  for (Box& box : boxes) {
    for (float* x : {&box.left, &box.right}) *x = static_cast<float>(canvas.across.ToPicture(*x));
    for (float* y : {&box.top, &box.bottom}) *y = static_cast<float>(canvas.down.ToPicture(*y));
  }
}

std::vector<float> Softmax(const float* logits, int64_t count) {
  const float largest = *std::max_element(logits, logits + count);
  std::vector<float> shares(logits, logits + count);
  float sum = 0;
  for (float& share : shares) sum += share = std::exp(share - largest);
  for (float& share : shares) share /= sum;
  return shares;
}

// Returns the mean of each side's distribution, in cells.
std::array<float, 4> Distances(const float* logits, int64_t bins) {
  std::array<float, 4> distances{};
  for (float& distance : distances) {
    float bin = 0;
    for (const float share : Softmax(logits, bins)) distance += share * bin++;
    logits += bins;
  }
  return distances;
}

// Returns the extents of an output after the first.
std::array<int64_t, 2> MatrixOf(const Tensor& output) {
  Check(output.shape().size() == 3 && output.size() > 0, "a detector's head gave the shape [{}]",
        fmt::join(output.shape(), ", "));
  return {output.shape()[1], output.shape()[2]};
}

void DecodeLevel(const Outputs& given, const Tensor& all_scores, const Tensor& all_sides,
                 int stride, const Suppression& suppression, ByClass& found) {
  const int64_t columns = (given.canvas.across.extent + stride - 1) / stride;
  const int64_t rows = (given.canvas.down.extent + stride - 1) / stride;
  const auto [cells, classes] = MatrixOf(all_scores);
  const auto [side_cells, logits] = MatrixOf(all_sides);
  Check(cells == rows * columns && side_cells == cells && logits % 4 == 0,
        "the outputs [{}] and [{}] do not fit {} by {} cells of the stride {}",
        fmt::join(all_scores.shape(), ", "), fmt::join(all_sides.shape(), ", "), columns, rows,
        stride);
  const float* scores = given.PartOf<float>(all_scores);
  const float* sides = given.PartOf<float>(all_sides);

  std::vector<std::pair<float, int64_t>> best;
  for (int64_t cell = 0; cell < cells; ++cell) {
    const float score = *std::max_element(scores + cell * classes, scores + (cell + 1) * classes);
    if (score > suppression.threshold) best.emplace_back(score, cell);
  }
  std::ranges::sort(best, std::greater());
  best.resize(std::min<size_t>(best.size(), suppression.candidates));
  for (const auto& [ignored, cell] : best) {
    const auto [left, top, right, bottom] = Distances(sides + cell * logits, logits / 4);
    const int64_t row = cell / columns;
    const float x = static_cast<float>(cell % columns) + 0.5F;
    const float y = static_cast<float>(row) + 0.5F;
    const auto size = static_cast<float>(stride);
    for (int id = 0; id < classes; ++id) {
      const float score = scores[cell * classes + id];
      if (!(score > suppression.threshold)) continue;
      found[id].push_back({{id, "", score},
                           (x - left) * size,
                           (y - top) * size,
                           (x + right) * size,
                           (y + bottom) * size});
    }
  }
}

}  // namespace

std::vector<Box> DecodePyramid(const Outputs& given, const std::vector<int>& strides,
                               const Suppression& suppression) {
  ByClass found;
  for (size_t level = 0; level < strides.size(); ++level) {
    DecodeLevel(given, given.batch[level], given.batch[strides.size() + level], strides[level],
                suppression, found);
  }
  std::vector<Box> boxes = Suppress(std::move(found), kPyramidCandidates, suppression);
  MapToPicture(given.canvas, boxes);
  return boxes;
}

std::vector<Box> DecodeCandidates(const Outputs& given, bool is_scaled,
                                  const Suppression& suppression) {
  const auto [count, sides] = MatrixOf(given.batch[0]);
  const auto [classes, scored] = MatrixOf(given.batch[1]);
  Check(sides == 4 && scored == count, "the model gave {} boxes and scores for {}", count, scored);
  const float* corners = given.PartOf<float>(given.batch[0]);
  const float* score = given.PartOf<float>(given.batch[1]);
  ByClass found;
  for (int id = 0; id < classes; ++id) {
    for (const float* box = corners; box != corners + 4 * count; box += 4, ++score) {
      if (*score > suppression.threshold)
        found[id].push_back({{id, "", *score}, box[0], box[1], box[2], box[3]});
    }
  }
  std::vector<Box> boxes = Suppress(std::move(found), suppression.candidates, suppression);
  if (!is_scaled) MapToPicture(given.canvas, boxes);
  return boxes;
}

std::vector<Box> DecodeQueries(const Outputs& given, int64_t labels, float threshold) {
  const auto [queries, sides] = MatrixOf(given.batch[0]);
  const auto [scored, classes] = MatrixOf(given.batch[1]);
  Check(
      sides == 4 && scored == queries && labels > 0 && (classes == labels || classes == labels + 1),
      "the model gave {} boxes and {} by {} logits, but its file lists {} labels", queries, scored,
      classes, labels);
  const auto width = static_cast<float>(given.picture_width);
  const auto height = static_cast<float>(given.picture_height);
  std::vector<Box> boxes;
  for (int64_t query = 0; query < queries; ++query) {
    const float* box = given.PartOf<float>(given.batch[0]) + query * 4;
    const float* logits = given.PartOf<float>(given.batch[1]) + query * classes;
    const auto add = [&](int64_t id, float score) {
      if (!(score > threshold)) return;
      boxes.push_back({{static_cast<int>(id), "", score},
                       (box[0] - box[2] / 2) * width,
                       (box[1] - box[3] / 2) * height,
                       (box[0] + box[2] / 2) * width,
                       (box[1] + box[3] / 2) * height});
    };
    if (classes == labels) {
      for (int64_t id = 0; id < labels; ++id) add(id, 1 / (1 + std::exp(-logits[id])));
    } else {
      const int64_t id = std::max_element(logits, logits + labels) - logits;
      add(id, Softmax(logits, classes)[id]);
    }
  }
  SortByScore(boxes);
  boxes.resize(std::min<size_t>(boxes.size(), queries));
  return boxes;
}

void SortByScore(std::vector<Box>& boxes) {
  std::ranges::stable_sort(boxes, std::greater(), [](const Box& box) { return box.label.score; });
}

}  // namespace skiff::tasks
