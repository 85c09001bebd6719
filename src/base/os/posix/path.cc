#include "base/os/path.h"

#include <cstdlib>

namespace skiff::os {

std::string ToText(const std::filesystem::path& path) { return path.native(); }

std::filesystem::path ToPath(std::string_view text) { return text; }

std::filesystem::path PathInEnvironment(const char* variable) {
  const char* value = secure_getenv(variable);
  return value != nullptr ? value : "";
}

}  // namespace skiff::os
