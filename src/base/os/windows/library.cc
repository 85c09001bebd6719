#include "base/os/library.h"

#include <stdexcept>

#include "base/os/path.h"
#include "base/os/windows/api.h"

namespace skiff::os {

namespace fs = std::filesystem;

std::string LibraryFileName(std::string_view name) { return std::string(name) + ".dll"; }

fs::path OwnFolder() {
  static constexpr wchar_t kInThisLibrary = 0;
  HMODULE self = nullptr;
  Expect(GetModuleHandleExW(
             GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
             &kInThisLibrary, &self) != 0);
  constexpr DWORD kLongestPath = 32768;
  std::wstring file(kLongestPath, L'\0');
  file.resize(GetModuleFileNameW(self, file.data(), kLongestPath));
  return fs::path(file).parent_path();
}

// Neither the current folder nor PATH is searched, where anyone could have put a library.
void* OpenLibrary(const fs::path& file) {
  const fs::path full = fs::absolute(file.has_parent_path() ? file : OwnFolder() / file);
  HMODULE library = LoadLibraryExW(
      full.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  if (library != nullptr) return library;
  const DWORD error = GetLastError();
  const std::string cause = error != ERROR_MOD_NOT_FOUND ? "error " + std::to_string(error)
                            : fs::exists(full)           ? "a library that it needs is missing"
                                                         : "no such file";
  throw std::runtime_error(ToText(full) + ": " + cause);
}

// Windows loads only from a file, which cannot be removed while it is loaded. So the copy is named
// for the original's version, and later processes use it again.
void* OpenCopyOfLibrary(const fs::path& file) {
  std::error_code error;
  const uintmax_t size = fs::file_size(file, error);
  if (error) throw std::runtime_error("cannot read the file");
  const auto written = fs::last_write_time(file).time_since_epoch().count();
  const fs::path copy =
      fs::temp_directory_path() / ("skiff-" + std::to_string(size) + "-" +
                                   std::to_string(static_cast<int64_t>(written)) + ".dll");
  if (!fs::exists(copy)) {
    const fs::path draft = fs::path(copy).replace_extension(std::to_string(GetCurrentProcessId()));
    fs::copy_file(file, draft, fs::copy_options::overwrite_existing);
    if (MoveFileW(draft.c_str(), copy.c_str()) == 0) fs::remove(draft);  // Another was faster.
  }
  return OpenLibrary(copy);
}

void* FindSymbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

}  // namespace skiff::os
