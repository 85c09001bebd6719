#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace paddle::lite_api {

// Where a model's bytes can be had again, to save them.
class Origin {
 public:
  // As skiff::Model::files.
  explicit Origin(const std::vector<std::filesystem::path>& files);
  Origin(std::string program, std::string weights);

  // Writes folder/model and folder/params. Neither is replaced until both are complete.
  void SaveTo(const std::filesystem::path& folder) const;

 private:
  struct Part {
    std::string bytes;
    std::filesystem::path file;  // If not empty, the bytes are there.
    std::filesystem::file_time_type written;
  };

  std::vector<Part> parts_;  // The program, and then the weights.
};

}  // namespace paddle::lite_api
