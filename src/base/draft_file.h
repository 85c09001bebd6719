// Writing a file so that readers, and a failure at any point, see the old one or all of the new.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string_view>
#include <system_error>

#include "base/os/file.h"

namespace skiff {

// A draft is written beside its target, and is removed unless it is committed. Every failure is an
// Error.
class DraftFile {
 public:
  // Makes the target's folder if need be.
  explicit DraftFile(std::filesystem::path target);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile();

  void Append(const void* data, size_t bytes);
  void Append(std::string_view bytes) { Append(bytes.data(), bytes.size()); }
  template <typename T>
  void AppendValue(const T& value) {
    Append(&value, sizeof(value));
  }
  // Flushes the contents to the disk. Files that belong together are all closed before any is
  // committed.
  void Close();
  void Commit();

 private:
  [[noreturn]] void Report(const std::system_error& error) const;

  std::filesystem::path target_;
  std::filesystem::path path_;
  std::optional<os::File> file_;
};

}  // namespace skiff
