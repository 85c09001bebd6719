// The size at which a text detector sees a page, which is PaddleOCR's step `DetResizeForTest`.
#pragma once

#include <optional>

#include "config.h"
#include "preprocess/recipe.h"

namespace skiff::tasks {

struct DetectorSize {
  static constexpr int kStride = 32;  // The network halves an image five times.
  static constexpr int kMaxSide = 4000;

  Size For(double width, double height) const;

  // A page is scaled so that its sides lie between these, and the second has the last word.
  int min_side = 1;
  int max_side = kMaxSide;
  // This replaces both. With `keeps_ratio`, only its height counts.
  std::optional<Size> fixed = {};
  bool keeps_ratio = false;
};

// Returns `size` with the changes that the step makes to it.
DetectorSize ReadDetectorSize(const Setting& step, DetectorSize size);

}  // namespace skiff::tasks
