// Throws the library's one exception, with a formatted message.
#pragma once

#include <fmt/format.h>

#include <utility>

#include "skiff/error.h"

namespace skiff::tasks {

template <typename... Args>
[[noreturn]] void Fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void Check(bool holds, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds) Fail(format, std::forward<Args>(args)...);
}

}  // namespace skiff::tasks
