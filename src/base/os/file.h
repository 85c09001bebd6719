// What std::filesystem and streams lack: reading at an offset from many threads, creating a file
// safely, and replacing one that is in use. Failures throw std::system_error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <utility>

namespace skiff::os {

// File::Open takes this for standard input on every system.
inline constexpr char kStandardInput[] = "/dev/stdin";

// An open file does not keep others from writing to it, renaming it or removing it, and child
// processes do not inherit it.
class File {
 public:
  struct Status {
    bool is_regular = false;
    uint64_t size = 0;
    int64_t modified = 0;  // This is when it was last written to, in the system's own units.
  };

  // If it is a pipe, this waits for a writer.
  static File Open(const std::filesystem::path& path);
  static File OpenWithoutWaiting(const std::filesystem::path& path);
  // Fails if the path exists. Windows ignores `permissions`, and takes those of the folder.
  static File Create(const std::filesystem::path& path,
                     std::filesystem::perms permissions = std::filesystem::perms{0666});

  File(File&& other) noexcept : handle_(std::exchange(other.handle_, kClosed)) {}
  File& operator=(File&&) = delete;
  ~File();

  Status status() const;
  // These may read fewer than `count` bytes, and return zero only at the end.
  size_t Read(void* bytes, size_t count);
  size_t ReadAt(uint64_t offset, void* bytes, size_t count) const;
  // The result outlives this object.
  std::shared_ptr<const char> Map(size_t bytes) const;

  void Write(const void* bytes, size_t count);
  // Returns when what was written is on the disk.
  void Flush();
  // Unlike the destructor, this reports a write that has failed late.
  void Close();

 private:
  static constexpr intptr_t kClosed = -1;

  // Throws the cause of the last failure if the handle is kClosed.
  explicit File(intptr_t handle);

  intptr_t handle_;
};

// Renames a file, over any that is at `target`. Those who have the old one open go on reading it.
void MoveOver(const std::filesystem::path& file, const std::filesystem::path& target);

// Two paths have the same identity if they lead to one file, through links or in another case.
using FileIdentity = std::pair<uint64_t, uint64_t>;
std::optional<FileIdentity> IdentityOf(const std::filesystem::path& path);

}  // namespace skiff::os
