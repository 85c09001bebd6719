// These are the folders of the XDG specification.
#include "base/os/folders.h"

#include <sstream>
#include <string>

#include "base/os/path.h"

namespace skiff::os {

namespace fs = std::filesystem;

fs::path CacheFolder() {
  if (fs::path cache = PathInEnvironment("XDG_CACHE_HOME"); cache.is_absolute()) return cache;
  const fs::path home = PathInEnvironment("HOME");
  return home.is_absolute() ? home / ".cache" : fs::path();
}

std::vector<fs::path> FontFolders() {
  const auto variable = [](const char* name, const std::string& absent) {
    const fs::path value = PathInEnvironment(name);
    return value.empty() ? absent : value.native();
  };
  const std::string home = variable("HOME", "");
  std::istringstream list(variable("XDG_DATA_HOME", home + "/.local/share") + ":" +
                          variable("XDG_DATA_DIRS", "/usr/local/share:/usr/share"));
  std::vector<fs::path> folders = {home + "/.fonts"};
  for (std::string folder; std::getline(list, folder, ':');)
    folders.emplace_back(folder + "/fonts");
  return folders;
}

}  // namespace skiff::os
