#include "base/check.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace skiff {

std::string FormatArguments(fmt::string_view format, fmt::format_args arguments) {
  return fmt::vformat(format, arguments);
}

std::string ToString(std::span<const int64_t> values) {
  return fmt::format("[{}]", fmt::join(values, ", "));
}

}  // namespace skiff
