#include "text.h"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <cstdint>

namespace skiff::cli {
namespace {

struct Character {
  uint32_t code = 0;
  size_t bytes = 0;  // It is zero if the text does not start with valid UTF-8.
};

Character FirstOf(std::string_view text) {
  constexpr std::array<uint32_t, 5> kLeast = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t bytes = std::countl_one(lead);
  if (bytes == 0) return {lead, 1};
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return {};
  uint32_t code = lead & 0x7f >> bytes;
  for (const char byte : text.substr(1, bytes - 1)) {
    if ((byte & 0xc0) != 0x80) return {};
    code = code << 6 | (byte & 0x3f);
  }
  if (code < kLeast[bytes] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) return {};
  return {code, bytes};
}

// These are the controls, the separators of lines, and Unicode's Bidi_Control.
bool Acts(uint32_t code) {
  return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x61c || code == 0x200e ||
         code == 0x200f || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

std::string Escape(std::string_view text, bool as_json) {
  std::string escaped;
  while (!text.empty()) {
    const auto [code, bytes] = FirstOf(text);
    if (bytes == 0) {
      escaped += as_json ? "\\ufffd" : fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    } else if (Acts(code)) {
      escaped += fmt::format("\\u{:04x}", code);
    } else {
      if (as_json && (code == '"' || code == '\\')) escaped += '\\';
      escaped += text.substr(0, bytes);
    }
    text.remove_prefix(bytes == 0 ? 1 : bytes);
  }
  return escaped;
}

}  // namespace

std::string Printable(std::string_view text) { return Escape(text, false); }

std::string JsonString(std::string_view text) { return '"' + Escape(text, true) + '"'; }

}  // namespace skiff::cli
