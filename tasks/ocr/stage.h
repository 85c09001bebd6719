// What the stages of OCR share.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "config.h"
#include "run/image_model.h"
#include "skiff/ocr.h"

namespace skiff::tasks {

// A model and the settings beside it.
struct LoadedModel {
  // Throws unless the model takes one batch of colour images. `role` is its name in messages.
  LoadedModel(const std::filesystem::path& path, std::string_view role, const Options& options);

  [[noreturn]] void Refuse(std::string_view reason) const;
  // Returns the steps of pre-processing that are among `known`. It skips those that only serve
  // training, and refuses the rest.
  std::vector<Step> Steps(std::initializer_list<std::string_view> known) const;
  // Refuses a file that asks for other post-processing.
  void ExpectPostProcess(std::string_view name) const;

  std::filesystem::path path;
  std::string_view role;
  Setting config;
  Model model;
};

// Maps bytes to -1 to 1, with blue first, as PP-OCR's recognisers and line classifiers expect.
Sampling SymmetricSampling();
// Follows a `DecodeImage` step.
void SetColourOrder(const Setting& step, Sampling& sampling);

// Runs a model with Options::best_class on a blank image, since a program need not declare how many
// classes it has.
int64_t CountClasses(const ImageModel& model, int width, int height);

// Returns how a model that takes many small images should batch them.
BatchPolicy PolicyForLines(const Model& model);

}  // namespace skiff::tasks
