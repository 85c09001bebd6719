#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "skiff/convert.h"

namespace paddle::lite_api {

// Where a model can be had again, to save it: a loaded one keeps only packed weights.
class Origin {
 public:
  // `files` are as skiff::Model::files, and `weights` is the path that was given for them, if any.
  Origin(const std::vector<std::filesystem::path>& files, const std::filesystem::path& weights);
  static Origin InMemory(std::string program, std::string weights);

  void SaveTo(const std::filesystem::path& target, skiff::ModelFormat format) const;

 private:
  Origin() = default;

  // The bytes, or paths if there are files.
  std::string program_;
  std::string weights_;
  std::vector<std::pair<std::filesystem::path, std::filesystem::file_time_type>> files_;
};

}  // namespace paddle::lite_api
