#include "base/os/path.h"

#include "base/os/windows/api.h"

namespace skiff::os {
namespace {

// The result is empty if `flags` forbid something in the text.
std::wstring Widen(std::string_view text, UINT code_page, DWORD flags) {
  std::wstring wide(text.size(), L'\0');
  const int size = static_cast<int>(text.size());
  wide.resize(MultiByteToWideChar(code_page, flags, text.data(), size, wide.data(), size));
  return wide;
}

}  // namespace

std::string ToText(const std::filesystem::path& path) {
  const std::wstring& wide = path.native();
  const int size = static_cast<int>(wide.size());
  std::string text(3 * wide.size(), '\0');
  text.resize(
      WideCharToMultiByte(CP_UTF8, 0, wide.data(), size, text.data(), 3 * size, nullptr, nullptr));
  return text;
}

std::filesystem::path ToPath(std::string_view text) {
  const std::wstring wide = Widen(text, CP_UTF8, MB_ERR_INVALID_CHARS);
  return wide.empty() ? Widen(text, CP_ACP, 0) : wide;
}

std::filesystem::path PathInEnvironment(const char* variable) {
  const std::wstring name = Widen(variable, CP_UTF8, 0);
  constexpr DWORD kLongestValue = 32767;
  std::wstring value(kLongestValue, L'\0');
  value.resize(GetEnvironmentVariableW(name.c_str(), value.data(), kLongestValue));
  return value;
}

}  // namespace skiff::os
