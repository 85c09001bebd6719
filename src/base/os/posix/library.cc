#include "base/os/library.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <stdexcept>

namespace skiff::os {

namespace fs = std::filesystem;

std::string LibraryFileName(std::string_view name) { return "lib" + std::string(name) + ".so"; }

fs::path OwnFolder() {
  static constexpr char kInThisLibrary = 0;
  Dl_info self = {};
  dladdr(&kInThisLibrary, &self);
  return fs::path(self.dli_fname).parent_path();
}

void* OpenLibrary(const fs::path& file) {
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  return library;
}

void* OpenCopyOfLibrary(const fs::path& file) {
  std::ifstream original(file, std::ios::binary);
  if (!original.is_open()) throw std::runtime_error("cannot read the file");
  // The copy is in memory. It stays open, since the loader knows a library by its path.
  const int copy = memfd_create("library", MFD_CLOEXEC);
  const std::string path = "/proc/self/fd/" + std::to_string(copy);
  std::ofstream(path, std::ios::binary) << original.rdbuf();
  try {
    return OpenLibrary(path);
  } catch (const std::runtime_error&) {
    close(copy);
    throw;
  }
}

void* FindSymbol(void* library, const char* name) { return dlsym(library, name); }

}  // namespace skiff::os
