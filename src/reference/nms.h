// What the reference kernels for non-maximum suppression (NMS) share with the CPU's.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <tuple>
#include <vector>

#include "ir/ops.h"

namespace skiff::reference {

struct Detection {
  float score;
  int32_t label;
  int32_t box;
};

inline constexpr auto kScoresHigher = [](const Detection& a, const Detection& b) {
  return a.score != b.score ? a.score > b.score
                            : std::tie(a.label, a.box) < std::tie(b.label, b.box);
};

// This is the order of the rows of ir::Nms.
inline constexpr auto kByClass = [](const Detection& a, const Detection& b) {
  return a.label != b.label ? a.label < b.label : kScoresHigher(a, b);
};

inline float Area(const float* box, float extra) {
  return box[2] < box[0] || box[3] < box[1] ? 0
                                            : (box[2] - box[0] + extra) * (box[3] - box[1] + extra);
}

// The boxes that have survived so far, in blocks that the compiler compares with a box all at once.
class Survivors {
 public:
  explicit Survivors(float extra) : extra_(extra) {}

  void Add(const float* box) {
    if (count_ % kBlock == 0) blocks_.emplace_back();
    Block& block = blocks_.back();
    for (int i = 0; i < 4; ++i) block.sides[i][count_ % kBlock] = box[i];
    block.areas[count_++ % kBlock] = Area(box, extra_);
  }

  // Whether Iou is at most `threshold` for each.
  bool Allow(const float* box, float threshold) const {
    const float left = box[0];
    const float top = box[1];
    const float right = box[2];
    const float bottom = box[3];
    const float area = Area(box, extra_);
    if (count_ > 0 && !(threshold >= 0)) return false;
    int remaining = count_;
    for (const auto& [sides, areas] : blocks_) {
      int clashes = 0;
      for (int i = 0; i < kBlock; ++i) {
        const int apart = int{sides[0][i] > right} | int{sides[2][i] < left} |
                          int{sides[1][i] > bottom} | int{sides[3][i] < top};
        const float shared = (Least(right, sides[2][i]) - Most(left, sides[0][i]) + extra_) *
                             (Least(bottom, sides[3][i]) - Most(top, sides[1][i]) + extra_);
        const int allows = apart | int{shared / (area + areas[i] - shared) <= threshold};
        clashes |= int{i < remaining} & (allows ^ 1);
      }
      if (clashes != 0) return false;
      remaining -= kBlock;
    }
    return true;
  }

 private:
  static constexpr int kBlock = 32;
  struct Block {
    std::array<std::array<float, kBlock>, 4> sides{};
    std::array<float, kBlock> areas{};
  };

  // Unlike std::min and std::max, these return no reference, which would hinder vectorising.
  static float Least(float a, float b) { return b < a ? b : a; }
  static float Most(float a, float b) { return a < b ? b : a; }

  float extra_;
  std::vector<Block> blocks_;
  int count_ = 0;
};

// The boxes of one class that Matrix NMS has seen, best first.
class Decays {
 public:
  explicit Decays(const ir::MatrixNms& op) : op_(op) {}

  // Returns the factor for the box's score, which the better box that weighs most on it sets.
  float Add(const float* box);

 private:
  struct Seen {
    const float* box;
    float most;  // Its largest IoU with a better one.
  };

  const ir::MatrixNms& op_;
  std::vector<Seen> seen_;
};

// Appends one image's detections to the first two results of ir::Nms, and advances both pointers.
void WriteDetections(std::span<const Detection> detections, const float* boxes, int64_t width,
                     int64_t first_box, float*& row, int32_t*& index);

}  // namespace skiff::reference
