// Lets a Paddle-Lite predictor save its model.
#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "skiff/convert.h"

namespace paddle::lite_api {

// Remembers where a model came from. Saving reads it again, since a loaded model keeps only packed
// weights.
class Origin {
 public:
  // `files` come from skiff::Model::files, and `weights` is the path that was given for the
  // weights, if any.
  Origin(const std::vector<std::filesystem::path>& files, const std::filesystem::path& weights);
  static Origin InMemory(std::string program, std::string weights);

  void SaveTo(const std::filesystem::path& target, skiff::ModelFormat format) const;

 private:
  Origin() = default;

  // A model from memory has these bytes, and no files.
  std::string program_;
  std::string weights_;
  std::filesystem::path weights_path_;
  std::vector<std::pair<std::filesystem::path, std::filesystem::file_time_type>> files_;
};

}  // namespace paddle::lite_api
