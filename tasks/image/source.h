// The bytes of a file. Those of a large one stay on disk until they are asked for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "base/os/file.h"

namespace skiff::tasks {

// So many bytes from a file's start tell its format.
inline constexpr size_t kHeadBytes = 1024;

// Copies are cheap, and any number of threads may read at once.
class Source {
 public:
  explicit Source(std::string bytes);
  // The file may be a pipe. `check_head` sees the first bytes, and may throw to spare the rest.
  Source(const std::filesystem::path& file, void (*check_head)(std::string_view));

  uint64_t size() const { return size_; }
  // These give fewer bytes at the end of the file, or if it has become unreadable.
  size_t Read(uint64_t offset, void* bytes, size_t count) const noexcept;
  std::string Part(uint64_t offset, size_t count) const;
  std::shared_ptr<const std::string> Whole() const;

 private:
  std::shared_ptr<const std::string> memory_;
  std::shared_ptr<const os::File> file_;
  uint64_t size_ = 0;
};

// These read an unsigned integer of `width` bytes, and return zero past the end.
uint32_t BigEndian(std::string_view bytes, size_t offset, size_t width);
uint32_t LittleEndian(std::string_view bytes, size_t offset, size_t width);

}  // namespace skiff::tasks
