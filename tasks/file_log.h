// Records which files a pipeline reads while it loads. Its parts find lists and settings in many
// ways, and this spares each from handing their names back.
#pragma once

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <utility>
#include <vector>

namespace skiff::tasks {

// It takes the notes of its own thread, for as long as it lives.
class FileLog {
 public:
  FileLog() : outer_(std::exchange(current_, this)) {}
  FileLog(const FileLog&) = delete;
  FileLog& operator=(const FileLog&) = delete;
  ~FileLog() { current_ = outer_; }

  static void Note(const std::vector<std::filesystem::path>& files) {
    if (current_ != nullptr) std::ranges::copy(files, std::back_inserter(current_->files_));
  }

  const std::vector<std::filesystem::path>& files() const { return files_; }

 private:
  static inline thread_local FileLog* current_ = nullptr;

  FileLog* outer_;
  std::vector<std::filesystem::path> files_;
};

}  // namespace skiff::tasks
