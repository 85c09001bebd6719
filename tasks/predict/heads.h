// Finds the boxes in the outputs of detectors that were exported without their post-processing.
#pragma once

#include <vector>

#include "predict/decoder.h"

namespace skiff::tasks {

struct Suppression {
  float threshold = 0;  // Only scores above this count.
  float overlap = 0;    // A box goes if its IoU with a better one of its class is above this.
  int candidates = 0;   // The most boxes that enter, of each class or of each level of a pyramid.
  int kept = 0;         // The most that remain of each class.
};

// PicoDet's: the scores of each level of the pyramid, and then for each the distributions of the
// distances from a cell's centre to the four sides.
std::vector<Box> DecodePyramid(const Outputs& given, const std::vector<int>& strides,
                               const Suppression& suppression);
// Boxes [images, count, 4] and scores [images, classes, count], to which only NMS is left to do.
// `is_scaled` tells that they are in the picture's pixels already.
std::vector<Box> DecodeCandidates(const Outputs& given, bool is_scaled,
                                  const Suppression& suppression);
// DETR's: centres and sizes from 0 to 1 [images, queries, 4], and logits [images, queries,
// classes]. A class beyond the `labels` is the background of a softmax.
std::vector<Box> DecodeQueries(const Outputs& given, int64_t labels, float threshold);

// Puts the highest score first.
void SortByScore(std::vector<Box>& boxes);

}  // namespace skiff::tasks
