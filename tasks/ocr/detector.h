// Finds the lines of text on a page.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ocr/boxes.h"
#include "ocr/stage.h"

namespace skiff::tasks {

// The defaults are PaddleOCR's.
struct DetectorSettings {
  static constexpr int kMaxSide = 4000;

  Sampling sampling;
  BoxSettings boxes;
  // A page is scaled so that its sides lie between these, and the second has the last word.
  int min_side = 64;
  int max_side = kMaxSide;
  // Whether a page that `max_side` made illegible gets a second look at its own size.
  bool may_look_closer = true;
  std::optional<std::array<int, 2>> fixed_size = {};  // The width and the height.

  // Takes the detector's part of the changes. Throws if one is out of range.
  void Tune(const OcrTuning& changes);
};

class Detector {
 public:
  Detector(const LoadedModel& loaded, const OcrOptions& options, std::shared_ptr<Slots> slots);

  const ImageModel& model() const { return model_; }
  // These follow from the model's file and the options.
  const DetectorSettings& settings() const { return settings_; }

  // `page` is the picture's outline, from the corner that is the top left of its text. The
  // rectangles are in the picture's coordinates, and start from the corner nearest to that one.
  std::vector<Quad> Find(const Call& call, const Tensor& picture, const Quad& page,
                         const DetectorSettings& settings) const;

 private:
  std::vector<Quad> FindAt(const Call& call, const Tensor& picture, const Quad& page,
                           std::array<int, 2> size, const BoxSettings& settings) const;

  DetectorSettings settings_;
  ImageModel model_;
};

}  // namespace skiff::tasks
