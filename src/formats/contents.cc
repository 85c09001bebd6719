#include "formats/contents.h"

#include <algorithm>
#include <optional>

#include "base/check.h"

namespace skiff::formats {
namespace {

using namespace std::string_view_literals;

constexpr int64_t kSniffedBytes = 256;

void RefuseKnownMistakes(const Source& source, std::string_view start) {
  constexpr std::string_view kCheckpoint =
      "a Python pickle, such as a training checkpoint (.pdparams): export the model for inference "
      "with paddle.jit.save";
  constexpr std::string_view kArchive = "an archive: unpack it first";
  constexpr std::string_view kWebPage = "a web page: download the file itself";
  constexpr std::string_view kUtf16 = "UTF-16 text: save it as UTF-8";
  static constexpr std::pair<std::string_view, std::string_view> kMistakes[] = {
      {"version https://git-lfs", "a git-lfs pointer: fetch the file with `git lfs pull`"},
      {"\x80\x02", kCheckpoint},
      {"\x80\x03", kCheckpoint},
      {"\x80\x04", kCheckpoint},
      {"\x80\x05", kCheckpoint},
      {"PK\x03\x04", kArchive},
      {"\x1f\x8b", kArchive},
      {"<!DOCTYPE", kWebPage},
      {"<!doctype", kWebPage},
      {"<html", kWebPage},
      {"\xff\xfe", kUtf16},
      {"\xfe\xff", kUtf16}};
  Check(!start.empty(), "{} is empty: was it downloaded in full?", source.name());
  for (const auto& [signature, what] : kMistakes)
    Check(!start.starts_with(signature), "{} is {}", source.name(), what);
  Check(source.ReadUpTo(257, 5) != "ustar", "{} is {}", source.name(), kArchive);
}

// A weight's record opens with its version, which is always zero.
bool IsWeights(std::string_view start) { return start.starts_with("\0\0\0\0"sv); }

std::optional<ProgramFormat> FormatOf(std::string_view start) {
  const std::string_view text = WithoutByteOrderMark(start);
  const size_t brace = text.find_first_not_of(" \t\r\n");
  // A protobuf program opens with 0x0a, which is a line feed, and the length after that could look
  // like a brace. Unlike JSON, it also has control characters.
  if (brace != std::string_view::npos && text[brace] == '{' &&
      std::ranges::none_of(text, [](unsigned char c) { return c < '\t'; })) {
    return ProgramFormat::kJson;
  }
  if (start[0] == '\x0a') return ProgramFormat::kProtobuf;
  // A .nb file opens with the format's 16-bit version, and then the converter's version as text.
  if (start.size() > 2 && start[0] >= 0 && start[0] <= 2 && start[1] == 0 && start[2] != 0)
    return ProgramFormat::kLite;
  return {};
}

}  // namespace

std::string_view WithoutByteOrderMark(std::string_view text) {
  return text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

ProgramFormat ExpectProgram(const Source& source) {
  const std::string start = source.ReadUpTo(0, kSniffedBytes);
  RefuseKnownMistakes(source, start);
  Check(!IsWeights(start), "{} holds weights, not a program: are the two swapped?", source.name());
  const std::optional<ProgramFormat> format = FormatOf(start);
  Check(format.has_value(), "{} is not a Paddle program (.pdmodel, .json, __model__ or .nb)",
        source.name());
  return *format;
}

void ExpectWeights(const Source& source) {
  const std::string start = source.ReadUpTo(0, kSniffedBytes);
  if (IsWeights(start)) return;
  RefuseKnownMistakes(source, start);
  Check(!FormatOf(start), "{} holds a program, not weights: are the two swapped?", source.name());
  Fail("{} is not a Paddle weight file (.pdiparams)", source.name());
}

}  // namespace skiff::formats
