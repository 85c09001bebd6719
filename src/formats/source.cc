#include "formats/source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/check.h"
#include "base/limits.h"

namespace skiff::formats {
namespace {

int64_t TimeOfChange(const struct stat& status) {
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

}  // namespace

Source::Source(const std::filesystem::path& file)
    : name_(Format("'{}'", file.string())),
      // Without O_NONBLOCK, opening a pipe would wait for a writer.
      descriptor_(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) Fail("cannot open {}: {}", name_, std::generic_category().message(errno));
  struct stat status{};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    Fail("{} is not a regular file", name_);
  }
  size_ = status.st_size;
  modified_ = TimeOfChange(status);
}

Source::Source(std::string_view bytes, std::string name)
    : name_(std::move(name)), memory_(bytes.data()), size_(std::ssize(bytes)) {}

Source::~Source() {
  if (descriptor_ >= 0) close(descriptor_);
}

void Source::Read(int64_t offset, int64_t count, void* target) const {
  Check(offset >= 0 && count >= 0 && count <= size_ - offset, "{} ends too early", name_);
  auto* to = static_cast<char*>(target);
  if (descriptor_ < 0) {
    std::copy_n(memory_ + offset, count, to);
    return;
  }
  for (int64_t done = 0; done < count;) {
    CheckDeadline();
    constexpr int64_t kLongestRead = 16 << 20;
    const ssize_t got =
        pread(descriptor_, to + done, std::min(count - done, kLongestRead), offset + done);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) Fail("cannot read {}: {}", name_, std::generic_category().message(errno));
    Check(got > 0, "{} was cut short while it was being read", name_);
    done += got;
  }
  struct stat status{};
  Check(fstat(descriptor_, &status) == 0 && TimeOfChange(status) == modified_,
        "{} was overwritten while the model was using it: load the model again", name_);
}

std::string Source::ReadUpTo(int64_t offset, int64_t count) const {
  std::string bytes(std::max<int64_t>(std::min(count, size_ - offset), 0), '\0');
  if (!bytes.empty()) Read(offset, std::ssize(bytes), bytes.data());
  return bytes;
}

}  // namespace skiff::formats
