// What the stages of OCR share.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "config.h"
#include "preprocess/recipe.h"
#include "run/image_model.h"
#include "skiff/ocr.h"

namespace skiff::tasks {

// A model and the settings beside it.
struct LoadedModel {
  // Throws unless the model takes one batch of colour images. `role` is its name in messages.
  LoadedModel(const std::filesystem::path& path, std::string_view role, const Options& options);

  [[noreturn]] void Refuse(std::string_view reason) const;
  // `defaults` is a YAML list of all the steps that this role has. Returns it, with the file's own
  // settings for those that it names. A file with any other step is refused.
  std::vector<Step> Steps(const std::string& defaults) const;
  Recipe RecipeOf(const std::vector<Step>& steps) const;
  // Refuses a file that asks for other post-processing.
  void ExpectPostProcess(const std::string& name) const;

  std::filesystem::path path;
  std::string_view role;
  Setting config;
  Model model;
};

// Runs a model with Options::best_class on a blank image, since a program need not declare how many
// classes it has.
int64_t CountClasses(const ImageModel& model, int width, int height);

// Samples a rectangle of a page into a batch of one, in host memory.
Tensor InputOf(const Image& page, const Quad& box, Size size, const Sampling& sampling);

// Returns how a model that takes many small images should batch them.
BatchPolicy PolicyForLines(const Model& model);

}  // namespace skiff::tasks
