// Converts between paths and text. Windows keeps paths in UTF-16, and the standard library's own
// conversions go through a code page that lacks most characters. Elsewhere these change no byte.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace skiff::os {

// The result is UTF-8 on Windows.
std::string ToText(const std::filesystem::path& path);

// On Windows, text that is not UTF-8 is taken to be in the system's code page, as the arguments of
// `main` are.
std::filesystem::path ToPath(std::string_view text);

// The result is empty if the variable is unset, or if the program runs with another user's rights.
std::filesystem::path PathInEnvironment(const char* variable);

}  // namespace skiff::os
