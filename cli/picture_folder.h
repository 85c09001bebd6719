// A folder that takes a picture for each page.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/os/file.h"
#include "skiff/pages.h"

namespace skiff::cli {

// It replaces the pictures of an earlier run, but never an input or a picture of this run.
class PictureFolder {
 public:
  // Makes the folder. Each name ends with `ending`, such as ".ocr.png".
  PictureFolder(std::filesystem::path folder, std::string ending, const std::vector<Input>& inputs);

  // Returns the path of the file.
  std::string Write(const Page& page, const std::string& png);

  // Says whether the file is one that an earlier run wrote here, which this run should not read.
  // That is never assumed of a folder that is itself an input.
  bool HasWritten(const std::filesystem::path& file) const;

 private:
  void Protect(const std::filesystem::path& path);

  std::filesystem::path folder_;
  std::string ending_;
  bool is_input_ = false;
  std::set<os::FileIdentity> protected_;
  std::map<std::string, int> uses_of_stem_;
};

}  // namespace skiff::cli
