// A page's map is mostly empty, so blobs are found from runs of pixels, with no bitmap in between.
#include "ocr/boxes.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>

#include "ocr/geometry.h"

namespace skiff::tasks {
namespace {

// A thinner blob is noise. Both bounds are PaddleOCR's.
constexpr float kLeastCore = 3;
constexpr float kLeastSide = 5;

struct Run {
  int y;
  int begin;
  int end;
};

const float* RowOf(const ProbabilityMap& map, int y) { return map.data + int64_t{y} * map.width; }

// Returns the first pixel from `x` on that is text, or is not, as `is_text` says.
int Seek(const float* row, int x, int width, float threshold, bool is_text) {
  // Counting a block at a time vectorises.
  constexpr int kBlock = 16;
  for (; x + kBlock <= width; x += kBlock) {
    int count = 0;
    for (int i = 0; i < kBlock; ++i) count += static_cast<int>(row[x + i] > threshold);
    if (count != (is_text ? 0 : kBlock)) break;
  }
  while (x < width && (row[x] > threshold) != is_text) ++x;
  return x;
}

// Returns the runs by rows, and from the left.
std::vector<Run> FindRuns(const ProbabilityMap& map, const BoxSettings& settings) {
  std::vector<Run> runs;
  std::vector<float> dilated(settings.dilate ? map.width : 0);
  for (int y = 0; y < map.height; ++y) {
    const float* row = RowOf(map, y);
    if (settings.dilate) {
      const float* above = RowOf(map, std::max(y - 1, 0));
      for (int x = 0; x < map.width; ++x) {
        const int left = std::max(x - 1, 0);
        dilated[x] = std::max({row[x], row[left], above[x], above[left]});
      }
      row = dilated.data();
    }
    for (int end = 0;;) {
      const int begin = Seek(row, end, map.width, settings.pixel_threshold, true);
      if (begin == map.width) break;
      end = Seek(row, begin, map.width, settings.pixel_threshold, false);
      runs.push_back({y, begin, end});
    }
  }
  return runs;
}

// Groups the runs that touch, at a corner too.
std::vector<std::vector<Run>> FindBlobs(const std::vector<Run>& runs) {
  std::vector<size_t> parents(runs.size());
  std::iota(parents.begin(), parents.end(), 0);
  const auto root = [&](size_t i) {
    while (parents[i] != i) i = parents[i] = parents[parents[i]];
    return i;
  };
  size_t above = 0;
  for (size_t i = 0; i < runs.size(); ++i) {
    const Run& run = runs[i];
    while (runs[above].y < run.y - 1 || (runs[above].y < run.y && runs[above].end < run.begin))
      ++above;
    for (size_t j = above; runs[j].y < run.y && runs[j].begin <= run.end; ++j) {
      const size_t a = root(i);
      const size_t b = root(j);
      parents[std::max(a, b)] = std::min(a, b);
    }
  }
  std::vector<std::vector<Run>> blobs;
  std::vector<size_t> numbers(runs.size());
  for (size_t i = 0; i < runs.size(); ++i) {
    if (root(i) == i) {
      numbers[i] = blobs.size();
      blobs.emplace_back();
    }
    blobs[numbers[root(i)]].push_back(runs[i]);
  }
  return blobs;
}

Quad RectangleAround(std::span<const Run> blob) {
  std::vector<Point> ends;
  for (const Run& run : blob) {
    ends.push_back({static_cast<float>(run.begin), static_cast<float>(run.y)});
    ends.push_back({static_cast<float>(run.end - 1), static_cast<float>(run.y)});
  }
  return SmallestRectangle(std::move(ends));
}

// Returns the pixels of the map that a rectangle covers, its outline included.
std::vector<Run> RunsUnder(const Quad& box, const ProbabilityMap& map) {
  const auto nearest = [](float x) { return static_cast<int>(std::lround(x)); };
  const auto [top, bottom] = std::ranges::minmax(box, {}, &Point::y);
  std::vector<Run> runs;
  for (int y = std::max(nearest(top.y), 0); y <= std::min(nearest(bottom.y), map.height - 1); ++y) {
    const float level = std::clamp(static_cast<float>(y), top.y, bottom.y);
    Run run = {y, map.width, 0};
    for (size_t i = 0; i < 4; ++i) {
      const Point a = box[i];
      const Point b = box[(i + 1) % 4];
      if (a.y == b.y || level < std::min(a.y, b.y) || level > std::max(a.y, b.y)) continue;
      const int x = nearest(a.x + (b.x - a.x) * (level - a.y) / (b.y - a.y));
      run.begin = std::min(run.begin, std::max(x, 0));
      run.end = std::max(run.end, std::min(x + 1, map.width));
    }
    if (run.begin < run.end) runs.push_back(run);
  }
  return runs;
}

double MeanOver(std::span<const Run> runs, const ProbabilityMap& map) {
  double sum = 0;
  double count = 0;
  for (const Run& run : runs) {
    sum += std::reduce(RowOf(map, run.y) + run.begin, RowOf(map, run.y) + run.end, 0.0F);
    count += run.end - run.begin;
  }
  return sum / count;
}

}  // namespace

std::vector<Quad> FindBoxes(const ProbabilityMap& map, const BoxSettings& settings) {
  std::vector<Quad> boxes;
  for (const std::vector<Run>& blob : FindBlobs(FindRuns(map, settings))) {
    const Quad core = RectangleAround(blob);
    const float width = WidthOf(core);
    const float height = HeightOf(core);
    if (std::min(width, height) < kLeastCore) continue;
    const bool is_text =
        MeanOver(settings.score_blob ? blob : RunsUnder(core, map), map) >= settings.box_threshold;
    // The detector is trained to mark lines that are shrunk in proportion to area over perimeter.
    const float margin = settings.unclip_ratio * width * height / (2 * (width + height));
    if (is_text && std::min(width, height) + 2 * margin >= kLeastSide)
      boxes.push_back(Grown(core, margin));
  }
  return boxes;
}

}  // namespace skiff::tasks
