#include "base/os/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace skiff::os {
namespace {

namespace fs = std::filesystem;

void Expect(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

// Repeats a read or a write that a signal has interrupted.
template <typename Transfer>
size_t Persist(const Transfer& transfer) {
  while (true) {
    const ssize_t count = transfer();
    if (count >= 0) return count;
    Expect(errno == EINTR);
  }
}

int Descriptor(intptr_t handle) { return static_cast<int>(handle); }

}  // namespace

File::File(intptr_t handle) : handle_(handle) { Expect(handle != kClosed); }

File::~File() {
  if (handle_ != kClosed) close(Descriptor(handle_));
}

File File::Open(const fs::path& path) {
  // Standard input may be a socket, which cannot be opened by name.
  return File(path == kStandardInput ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                     : open(path.c_str(), O_RDONLY | O_CLOEXEC));
}

File File::OpenWithoutWaiting(const fs::path& path) {
  return File(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

File File::Create(const fs::path& path, fs::perms permissions) {
  return File(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                   static_cast<mode_t>(permissions)));
}

File::Status File::status() const {
  struct stat status = {};
  Expect(fstat(Descriptor(handle_), &status) == 0);
  return {S_ISREG(status.st_mode), static_cast<uint64_t>(status.st_size),
          status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

size_t File::Read(void* bytes, size_t count) {
  return Persist([&] { return read(Descriptor(handle_), bytes, count); });
}

size_t File::ReadAt(uint64_t offset, void* bytes, size_t count) const {
  return Persist(
      [&] { return pread(Descriptor(handle_), bytes, count, static_cast<off_t>(offset)); });
}

std::shared_ptr<const char> File::Map(size_t bytes) const {
  void* start = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, Descriptor(handle_), 0);
  Expect(start != MAP_FAILED);
  return {static_cast<const char*>(start), [start, bytes](const char*) { munmap(start, bytes); }};
}

void File::Write(const void* bytes, size_t count) {
  for (size_t done = 0; done < count;) {
    done += Persist([&] {
      return write(Descriptor(handle_), static_cast<const char*>(bytes) + done, count - done);
    });
  }
}

void File::Flush() { Expect(fsync(Descriptor(handle_)) == 0); }

void File::Close() { Expect(close(Descriptor(std::exchange(handle_, kClosed))) == 0); }

void MoveOver(const fs::path& file, const fs::path& target) { fs::rename(file, target); }

std::optional<FileIdentity> IdentityOf(const fs::path& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileIdentity(status.st_dev, status.st_ino);
}

}  // namespace skiff::os
