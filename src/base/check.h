// Formatting, and throwing skiff::Error with a formatted message.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <span>
#include <string>

#include "skiff/error.h"

namespace skiff {

// This is out of line, so that fmt's formatter is compiled once and not in every file.
std::string FormatArguments(fmt::string_view format, fmt::format_args arguments);

template <typename... Args>
std::string Format(fmt::format_string<const Args&...> format, const Args&... args) {
  return FormatArguments(format, fmt::make_format_args(args...));
}

template <typename... Args>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(fmt::format_string<const Args&...> format,
                                                 const Args&... args) {
  throw Error(FormatArguments(format, fmt::make_format_args(args...)));
}

// The arguments are evaluated even if the check holds: where they cost, write `if` and Fail.
template <typename... Args>
void Check(bool holds, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!holds) Fail(format, args...);
}

// Formats a shape as "[1, 3, 224, 224]".
std::string ToString(std::span<const int64_t> values);

}  // namespace skiff
