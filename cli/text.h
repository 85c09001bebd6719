// Makes text from a page, a model or a file's name safe to print. The result is always valid UTF-8.
#pragma once

#include <string>
#include <string_view>

namespace skiff::cli {

// Spells out what would act on a terminal: control characters, and those that reorder text, as
// \u001b, and bytes that are not UTF-8 as \xff.
std::string Printable(std::string_view text);
// Quotes the text, and escapes the same characters. A byte that is not UTF-8 becomes U+FFFD.
std::string JsonString(std::string_view text);

}  // namespace skiff::cli
