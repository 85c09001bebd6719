#include "base/draft_file.h"

#include <random>
#include <utility>

#include "base/check.h"
#include "base/os/path.h"

namespace skiff {

namespace fs = std::filesystem;

DraftFile::DraftFile(fs::path target) : target_(std::move(target)) {
  std::random_device random;
  path_ = target_.parent_path() / Format(".skiff-{:08x}{:08x}.part", random(), random());
  std::error_code ignored;  // Opening the file says what is wrong.
  fs::create_directories(target_.parent_path(), ignored);
  const fs::file_status earlier = fs::status(target_, ignored);
  Check(!fs::is_directory(earlier), "cannot write '{}': it is a folder", os::ToText(target_));
  try {
    // A private file stays private.
    file_.emplace(fs::exists(earlier) ? os::File::Create(path_, earlier.permissions())
                                      : os::File::Create(path_));
  } catch (const std::system_error& error) {
    Report(error);
  }
}

DraftFile::~DraftFile() {
  file_.reset();
  if (std::error_code ignored; !path_.empty()) fs::remove(path_, ignored);
}

void DraftFile::Append(const void* data, size_t bytes) try {
  file_.value().Write(data, bytes);
} catch (const std::system_error& error) {
  Report(error);
}

void DraftFile::Close() try {
  if (!file_) return;
  file_->Flush();
  file_->Close();
  file_.reset();
} catch (const std::system_error& error) {
  Report(error);
}

void DraftFile::Commit() try {
  Close();
  os::MoveOver(path_, target_);
  path_.clear();
} catch (const std::system_error& error) {
  Report(error);
}

void DraftFile::Report(const std::system_error& error) const {
  Fail("cannot write '{}': {}", os::ToText(target_), error.code().message());
}

}  // namespace skiff
