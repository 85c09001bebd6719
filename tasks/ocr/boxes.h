// Turns the probability map of a DB detector into boxes (Liao et al., "Real-time Scene Text
// Detection with Differentiable Binarization", 2020).
#pragma once

#include <vector>

#include "skiff/ocr.h"

namespace skiff::tasks {

// The defaults are PaddleOCR's.
struct BoxSettings {
  float pixel_threshold = 0.3F;
  float box_threshold = 0.6F;
  float unclip_ratio = 1.5F;
  bool dilate = false;
  // Scores a box by the pixels of its blob, and not by all that it covers.
  bool score_blob = false;
};

struct ProbabilityMap {
  const float* data;
  int width;
  int height;
};

// Returns a rectangle for each blob of text, in the map's coordinates.
std::vector<Quad> FindBoxes(const ProbabilityMap& map, const BoxSettings& settings);

}  // namespace skiff::tasks
