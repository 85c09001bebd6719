#include "image/source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "errors.h"

namespace skiff::tasks {
namespace {

// A file up to this size is read at once, so that it holds no descriptor.
constexpr uint64_t kSmallFile = 16 << 20;
constexpr size_t kLongestStream = size_t{1} << 31;

[[noreturn]] void FailToRead() {
  Fail("cannot read the file ({})", std::generic_category().message(errno));
}

// Appends up to `count` bytes. Returns false if the stream has ended.
bool Append(int descriptor, size_t count, std::string& bytes) {
  size_t filled = bytes.size();
  bytes.resize(filled + count);
  while (filled < bytes.size()) {
    const ssize_t got = read(descriptor, &bytes[filled], bytes.size() - filled);
    if (got < 0 && errno != EINTR) FailToRead();
    if (got == 0) {
      bytes.resize(filled);
      return false;
    }
    filled += std::max<ssize_t>(got, 0);
  }
  return true;
}

}  // namespace

struct Source::Descriptor {
  // Standard input may be a socket, which cannot be opened by name.
  explicit Descriptor(const std::filesystem::path& file)
      : number(file == "/dev/stdin" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : open(file.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (number < 0) FailToRead();
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(number); }

  int number;
};

Source::Source(std::string bytes)
    : memory_(std::make_shared<const std::string>(std::move(bytes))), size_(memory_->size()) {}

Source::Source(const std::filesystem::path& file, void (*check_head)(std::string_view)) {
  Check(file.native().find('\0') == std::string::npos, "the file's name holds a null character");
  file_ = std::make_shared<const Descriptor>(file);
  struct stat status = {};
  if (fstat(file_->number, &status) != 0) FailToRead();
  if (S_ISREG(status.st_mode)) {
    size_ = status.st_size;
    check_head(Part(0, kHeadBytes));
    if (size_ <= kSmallFile) *this = Source(Part(0, size_));
    return;
  }
  std::string bytes;
  bool has_more = Append(file_->number, kHeadBytes, bytes);
  check_head(bytes);
  while (has_more) {
    Check(bytes.size() < kLongestStream, "the stream is over 2 GiB; save it as a file");
    has_more = Append(file_->number, size_t{1} << 16, bytes);
  }
  *this = Source(std::move(bytes));
}

size_t Source::Read(uint64_t offset, void* bytes, size_t count) const noexcept {
  if (offset >= size_) return 0;
  count = std::min<uint64_t>(count, size_ - offset);
  char* target = static_cast<char*>(bytes);
  if (memory_) return memory_->copy(target, count, offset);
  size_t filled = 0;
  while (filled < count) {
    const ssize_t got = pread(file_->number, target + filled, count - filled, offset + filled);
    if (got == 0 || (got < 0 && errno != EINTR)) break;
    filled += std::max<ssize_t>(got, 0);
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
