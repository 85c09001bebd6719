// Compiled programs on disk. The cache only saves time, so no failure of it is an error.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace skiff::opencl {

class ProgramCache {
 public:
  using Binary = std::vector<unsigned char>;

  // `folder` means the same as Options::cache_folder, and `key` is all that the binary depends on.
  ProgramCache(const std::string& folder, std::string key);

  // Returns nothing unless the file is whole and has this key, because drivers crash on damaged
  // binaries.
  std::optional<Binary> Read() const;
  void Write(const Binary& binary) const;

 private:
  size_t ChecksumOf(std::span<const unsigned char> binary) const;

  std::string key_;
  std::filesystem::path file_;  // It is empty if there is no home folder.
};

}  // namespace skiff::opencl
