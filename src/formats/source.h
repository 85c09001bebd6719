// Reads bytes piece by piece, from a file or from the caller's memory. Files are not mapped, so one
// that is truncated while it is being read gives an error and not a signal.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/os/file.h"

namespace skiff::formats {

class Source {
 public:
  explicit Source(const std::filesystem::path& file);
  // The bytes must outlive the source.
  Source(std::string_view bytes, std::string name);
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  // Error messages use this name: the quoted path, or a description of the buffer.
  const std::string& name() const { return name_; }
  int64_t size() const { return size_; }
  bool is_file() const { return file_.has_value(); }

  // Throws if the source ends before `count` bytes have been read, or if the file has been written
  // to since it was opened.
  void Read(int64_t offset, int64_t count, void* target) const;
  // Returns fewer than `count` bytes if the source ends first.
  std::string ReadUpTo(int64_t offset, int64_t count) const;

 private:
  std::string name_;
  std::optional<os::File> file_;
  const char* memory_ = nullptr;
  int64_t size_ = 0;
  int64_t modified_ = 0;
};

}  // namespace skiff::formats
