// Makes the samples for Quantize and Compare from pictures, and compares two models' answers on
// them. This is part of the task library, Skiff::tasks.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "skiff/export.h"
#include "skiff/image_inputs.h"
#include "skiff/pages.h"
#include "skiff/quantize.h"

namespace skiff {

struct PictureOptions {
  // For OCR, name the pipeline's other model. With a detector, the model is a recogniser, and its
  // samples are the lines of the pages. With a recogniser, the model is a detector.
  std::filesystem::path detector = {};
  std::filesystem::path recognizer = {};
  std::filesystem::path keys = {};  // As in OcrModels.
  // These two are for any other model.
  std::filesystem::path weights = {};
  ImageInputOptions image = {};
  // At most this many are taken, evenly spaced. Zero means 128 pictures, or for OCR 32 pages and
  // 512 of their lines.
  int max_samples = 0;
  Options engine = {};
  OnProgress on_progress = {};
};

// Each picture goes through the model's own pre-processing. If no file describes that,
// `options.image` must have a mean or a deviation. A picture that cannot be read is an error.
SKIFF_API std::vector<Sample> PictureSamples(const std::filesystem::path& model,
                                             const std::vector<Input>& pictures,
                                             const PictureOptions& options = {});

struct Agreement {
  std::string unit;     // "characters", "labels", "boxes" or "pixels"
  int64_t total = 0;    // The baseline gives this many.
  int64_t changed = 0;  // This many are lost, added or replaced.
};

// Holds the answers of `other` in `options.engine` against those of `model` in fp32. If `other` is
// empty, it is `model` too. Returns nothing unless the model is for OCR, or is one that Task runs.
SKIFF_API std::optional<Agreement> CompareAnswers(const std::filesystem::path& model,
                                                  const std::filesystem::path& other,
                                                  const std::vector<Input>& pictures,
                                                  const PictureOptions& options = {});

}  // namespace skiff
