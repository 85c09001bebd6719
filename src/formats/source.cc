#include "formats/source.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/check.h"
#include "base/limits.h"
#include "base/os/path.h"

namespace skiff::formats {

Source::Source(const std::filesystem::path& file) : name_(Format("'{}'", os::ToText(file))) {
  try {
    const os::File::Status status = file_.emplace(os::File::OpenWithoutWaiting(file)).status();
    Check(status.is_regular, "{} is not a regular file", name_);
    size_ = static_cast<int64_t>(status.size);
    modified_ = status.modified;
  } catch (const std::system_error& error) {
    Fail("cannot open {}: {}", name_, error.code().message());
  }
}

Source::Source(std::string_view bytes, std::string name)
    : name_(std::move(name)), memory_(bytes.data()), size_(std::ssize(bytes)) {}

void Source::Read(int64_t offset, int64_t count, void* target) const try {
  Check(offset >= 0 && count >= 0 && count <= size_ - offset, "{} ends too early", name_);
  auto* to = static_cast<char*>(target);
  if (!file_) {
    std::copy_n(memory_ + offset, count, to);
    return;
  }
  for (int64_t done = 0; done < count;) {
    CheckDeadline();
    constexpr int64_t kLongestRead = 16 << 20;
    const auto got = static_cast<int64_t>(
        file_->ReadAt(offset + done, to + done, std::min(count - done, kLongestRead)));
    Check(got > 0, "{} was cut short while it was being read", name_);
    done += got;
  }
  Check(file_->status().modified == modified_,
        "{} was overwritten while the model was using it: load the model again", name_);
} catch (const std::system_error& error) {
  Fail("cannot read {}: {}", name_, error.code().message());
}

std::string Source::ReadUpTo(int64_t offset, int64_t count) const {
  std::string bytes(std::max<int64_t>(std::min(count, size_ - offset), 0), '\0');
  if (!bytes.empty()) Read(offset, std::ssize(bytes), bytes.data());
  return bytes;
}

}  // namespace skiff::formats
