// Finds the lines of text on a page.
#pragma once

#include <memory>
#include <vector>

#include "ocr/boxes.h"
#include "ocr/stage.h"
#include "preprocess/detector_size.h"

namespace skiff::tasks {

// The defaults are PaddleOCR's.
struct DetectorSettings {
  Sampling sampling;
  BoxSettings boxes;
  DetectorSize size = {.min_side = 64};
  // Whether a page that was shrunk until it is illegible gets a second look at its own size.
  bool may_look_closer = true;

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
  std::vector<Quad> FindAt(const Call& call, const Tensor& picture, const Quad& page, Size size,
                           const BoxSettings& settings) const;

  DetectorSettings settings_;
  ImageModel model_;
};

// Returns the batch of one that the detector first gets for an upright page.
Tensor PageInput(const LoadedModel& loaded, const Image& page);

}  // namespace skiff::tasks
