// The Windows API without its troublesome macros, and its failures as exceptions.
#pragma once

#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <system_error>

namespace skiff::os {

// Where POSIX has the same error, the message is its own, and so is in English and in ASCII.
inline void Expect(bool succeeded) {
  if (succeeded) return;
  const std::error_code error(static_cast<int>(GetLastError()), std::system_category());
  const std::error_condition portable = error.default_error_condition();
  throw std::system_error(portable.value(), portable.category());
}

// A core's id is this many times the number of its processor group, plus its number in the group.
inline constexpr int kCoresInGroup = 64;

}  // namespace skiff::os
