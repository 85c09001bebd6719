#include "base/os/file.h"

#include <algorithm>
#include <bit>

#include "base/os/windows/api.h"

namespace skiff::os {
namespace {

namespace fs = std::filesystem;

HANDLE Handle(intptr_t handle) { return std::bit_cast<HANDLE>(handle); }

// FILE_FLAG_BACKUP_SEMANTICS lets a folder be opened, so that the caller can say what it is.
intptr_t OpenHandle(const fs::path& path, DWORD access, DWORD disposition) {
  return std::bit_cast<intptr_t>(
      CreateFileW(path.c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                  nullptr, disposition, FILE_FLAG_BACKUP_SEMANTICS, nullptr));
}

DWORD PieceOf(size_t count) { return static_cast<DWORD>(std::min<size_t>(count, 1 << 30)); }

uint64_t Join(DWORD high, DWORD low) { return uint64_t{high} << 32 | low; }

size_t ReadPiece(HANDLE file, void* bytes, size_t count, OVERLAPPED* position) {
  DWORD got = 0;
  Expect(ReadFile(file, bytes, PieceOf(count), &got, position) != 0 ||
         GetLastError() == ERROR_HANDLE_EOF || GetLastError() == ERROR_BROKEN_PIPE);
  return got;
}

}  // namespace

File::File(intptr_t handle) : handle_(handle) { Expect(handle != kClosed); }

File::~File() {
  if (handle_ != kClosed) CloseHandle(Handle(handle_));
}

File File::Open(const fs::path& path) {
  if (path != kStandardInput) return OpenWithoutWaiting(path);
  HANDLE copy = nullptr;
  Expect(DuplicateHandle(GetCurrentProcess(), GetStdHandle(STD_INPUT_HANDLE), GetCurrentProcess(),
                         &copy, 0, FALSE, DUPLICATE_SAME_ACCESS) != 0);
  return File(std::bit_cast<intptr_t>(copy));
}

File File::OpenWithoutWaiting(const fs::path& path) {
  return File(OpenHandle(path, GENERIC_READ, OPEN_EXISTING));
}

File File::Create(const fs::path& path, fs::perms) {
  return File(OpenHandle(path, GENERIC_WRITE, CREATE_NEW));
}

File::Status File::status() const {
  if (GetFileType(Handle(handle_)) != FILE_TYPE_DISK) return {};
  BY_HANDLE_FILE_INFORMATION info = {};
  Expect(GetFileInformationByHandle(Handle(handle_), &info) != 0);
  const FILETIME written = info.ftLastWriteTime;
  return {(info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) == 0,
          Join(info.nFileSizeHigh, info.nFileSizeLow),
          static_cast<int64_t>(Join(written.dwHighDateTime, written.dwLowDateTime))};
}

size_t File::Read(void* bytes, size_t count) {
  return ReadPiece(Handle(handle_), bytes, count, nullptr);
}

size_t File::ReadAt(uint64_t offset, void* bytes, size_t count) const {
  OVERLAPPED position = {};
  position.Offset = static_cast<DWORD>(offset);
  position.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return ReadPiece(Handle(handle_), bytes, count, &position);
}

std::shared_ptr<const char> File::Map(size_t bytes) const {
  HANDLE mapping = CreateFileMappingW(Handle(handle_), nullptr, PAGE_READONLY, 0, 0, nullptr);
  Expect(mapping != nullptr);
  const std::unique_ptr<void, decltype(&CloseHandle)> owner(mapping, CloseHandle);
  const void* start = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, bytes);
  Expect(start != nullptr);
  return {static_cast<const char*>(start), UnmapViewOfFile};
}

void File::Write(const void* bytes, size_t count) {
  for (size_t done = 0; done < count;) {
    DWORD written = 0;
    Expect(WriteFile(Handle(handle_), static_cast<const char*>(bytes) + done, PieceOf(count - done),
                     &written, nullptr) != 0);
    done += written;
  }
}

void File::Flush() { Expect(FlushFileBuffers(Handle(handle_)) != 0); }

void File::Close() { Expect(CloseHandle(Handle(std::exchange(handle_, kClosed))) != 0); }

// A plain rename refuses a target that is open. ReplaceFile moves that aside, and keeps its
// permissions.
void MoveOver(const fs::path& file, const fs::path& target) {
  Expect(ReplaceFileW(target.c_str(), file.c_str(), nullptr, REPLACEFILE_IGNORE_MERGE_ERRORS,
                      nullptr, nullptr) != 0 ||
         MoveFileExW(file.c_str(), target.c_str(), MOVEFILE_REPLACE_EXISTING) != 0);
}

std::optional<FileIdentity> IdentityOf(const fs::path& path) {
  HANDLE file = Handle(OpenHandle(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING));
  if (file == INVALID_HANDLE_VALUE) return std::nullopt;
  BY_HANDLE_FILE_INFORMATION info = {};
  const bool is_known = GetFileInformationByHandle(file, &info) != 0;
  CloseHandle(file);
  if (!is_known) return std::nullopt;
  return FileIdentity(info.dwVolumeSerialNumber, Join(info.nFileIndexHigh, info.nFileIndexLow));
}

}  // namespace skiff::os
