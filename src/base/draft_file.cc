#include "base/draft_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "base/check.h"

namespace skiff {

namespace fs = std::filesystem;

DraftFile::DraftFile(fs::path target) : target_(std::move(target)) {
  std::random_device random;
  path_ = target_.parent_path() / Format(".skiff-{:08x}{:08x}.part", random(), random());
  std::error_code ignored;  // Opening the file says what is wrong.
  fs::create_directories(target_.parent_path(), ignored);
  const fs::file_status earlier = fs::status(target_, ignored);
  Check(!fs::is_directory(earlier), "cannot write '{}': it is a folder", target_.string());
  // A private file stays private.
  const auto mode = fs::exists(earlier) ? static_cast<mode_t>(earlier.permissions()) : 0666;
  descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  Expect(descriptor_ >= 0);
}

DraftFile::~DraftFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!path_.empty()) unlink(path_.c_str());
}

void DraftFile::Append(const void* data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = write(descriptor_, static_cast<const char*>(data) + done, bytes - done);
    if (count < 0 && errno == EINTR) continue;
    Expect(count > 0);
    done += count;
  }
}

void DraftFile::Close() {
  if (descriptor_ >= 0)
    Expect(fsync(descriptor_) == 0 && close(std::exchange(descriptor_, -1)) == 0);
}

void DraftFile::Commit() {
  Close();
  Expect(rename(path_.c_str(), target_.c_str()) == 0);
  path_.clear();
}

void DraftFile::Expect(bool succeeded) const {
  if (succeeded) return;
  const std::string cause = std::generic_category().message(errno);
  Fail("cannot write '{}': {}", target_.string(), cause);
}

}  // namespace skiff
