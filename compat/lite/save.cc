#include "save.h"

#include "base/os/path.h"
#include "skiff/error.h"

namespace paddle::lite_api {
namespace {

namespace fs = std::filesystem;

// Returns the earliest possible time if the file is gone.
fs::file_time_type TimeWritten(const fs::path& file) {
  std::error_code ignored;
  return fs::last_write_time(file, ignored);
}

}  // namespace

Origin::Origin(const std::vector<fs::path>& files, const fs::path& weights)
    : weights_path_(weights.empty() ? weights : fs::absolute(weights)) {
  for (const fs::path& file : files) files_.emplace_back(fs::absolute(file), TimeWritten(file));
}

Origin Origin::InMemory(std::string program, std::string weights) {
  Origin origin;
  origin.program_ = std::move(program);
  origin.weights_ = std::move(weights);
  return origin;
}

void Origin::SaveTo(const fs::path& target, skiff::ModelFormat format) const {
  if (files_.empty()) return skiff::ConvertModelFromMemory(program_, weights_, target, format);
  for (const auto& [file, written] : files_) {
    if (TimeWritten(file) != written)
      throw skiff::Error("cannot save the model: " + skiff::os::ToText(file) +
                         " has changed since it was loaded");
  }
  skiff::ConvertModel(files_.front().first, weights_path_, target, format);
}

}  // namespace paddle::lite_api
