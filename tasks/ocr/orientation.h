// Tells how the text in a part of a picture is turned.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ocr/stage.h"
#include "preprocess/preprocessing.h"

namespace skiff::tasks {

class Orientation {
 public:
  // A line is upright or upside down. A page may lie on any side.
  enum class Subject { kLine, kPage };

  // The model must be loaded with Options::best_class.
  Orientation(const LoadedModel& loaded, Subject subject, std::shared_ptr<Slots> slots);

  // Returns, for each box, by how many quarters its text is turned clockwise.
  std::vector<int> Find(const Call& call, const Tensor& picture, std::span<const Quad> boxes) const;

 private:
  int classes_;
  bool has_threshold_;
  Preprocessing preprocessing_;
  ImageModel model_;
};

}  // namespace skiff::tasks
