#include "base/os/folders.h"

#include "base/os/path.h"

namespace skiff::os {

std::filesystem::path CacheFolder() { return PathInEnvironment("LOCALAPPDATA"); }

std::vector<std::filesystem::path> FontFolders() {
  return {PathInEnvironment("SystemRoot") / "Fonts",
          PathInEnvironment("LOCALAPPDATA") / "Microsoft/Windows/Fonts"};
}

}  // namespace skiff::os
