#include "image/source.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "errors.h"

namespace skiff::tasks {
namespace {

// A file up to this size is read at once, so that it holds no descriptor.
constexpr uint64_t kSmallFile = 16 << 20;
constexpr size_t kLongestStream = size_t{1} << 31;

// Appends up to `count` bytes. Returns false if the stream has ended.
bool Append(os::File& stream, size_t count, std::string& bytes) {
  size_t filled = bytes.size();
  bytes.resize(filled + count);
  while (filled < bytes.size()) {
    const size_t got = stream.Read(&bytes[filled], bytes.size() - filled);
    if (got == 0) {
      bytes.resize(filled);
      return false;
    }
    filled += got;
  }
  return true;
}

}  // namespace

Source::Source(std::string bytes)
    : memory_(std::make_shared<const std::string>(std::move(bytes))), size_(memory_->size()) {}

Source::Source(const std::filesystem::path& file, void (*check_head)(std::string_view)) try {
  Check(std::ranges::count(file.native(), 0) == 0, "the file's name holds a null character");
  const auto opened = std::make_shared<os::File>(os::File::Open(file));
  if (const os::File::Status status = opened->status(); status.is_regular) {
    file_ = opened;
    size_ = status.size;
    check_head(Part(0, kHeadBytes));
    if (size_ <= kSmallFile) *this = Source(Part(0, size_));
    return;
  }
  std::string bytes;
  bool has_more = Append(*opened, kHeadBytes, bytes);
  check_head(bytes);
  while (has_more) {
    Check(bytes.size() < kLongestStream, "the stream is over 2 GiB; save it as a file");
    has_more = Append(*opened, size_t{1} << 16, bytes);
  }
  *this = Source(std::move(bytes));
} catch (const std::system_error& error) {
  Fail("cannot read the file ({})", error.code().message());
}

size_t Source::Read(uint64_t offset, void* bytes, size_t count) const noexcept {
  if (offset >= size_) return 0;
  count = std::min<uint64_t>(count, size_ - offset);
  char* target = static_cast<char*>(bytes);
  if (memory_) return memory_->copy(target, count, offset);
  size_t filled = 0;
  try {
    while (filled < count) {
      const size_t got = file_->ReadAt(offset + filled, target + filled, count - filled);
      if (got == 0) break;
      filled += got;
    }
  } catch (const std::exception&) {
    return filled;
  }
  return filled;
}

std::string Source::Part(uint64_t offset, size_t count) const {
  std::string bytes(count, '\0');
  bytes.resize(Read(offset, bytes.data(), count));
  return bytes;
}

std::shared_ptr<const std::string> Source::Whole() const {
  return memory_ ? memory_ : std::make_shared<const std::string>(Part(0, size_));
}

uint32_t BigEndian(std::string_view bytes, size_t offset, size_t width) {
  if (offset + width > bytes.size()) return 0;
  uint32_t number = 0;
  for (const char byte : bytes.substr(offset, width)) {
    number = number << 8 | static_cast<uint8_t>(byte);
  }
  return number;
}

uint32_t LittleEndian(std::string_view bytes, size_t offset, size_t width) {
  return __builtin_bswap32(BigEndian(bytes, offset, width)) >> (32 - 8 * width);
}

}  // namespace skiff::tasks
