#include "config.h"

#include <simdjson.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <fstream>
#include <sstream>
#include <string_view>
#include <utility>

#include "base/os/path.h"
#include "file_log.h"

namespace skiff::tasks {
namespace {

// The largest lists of characters or labels are under 1 MB.
constexpr uintmax_t kMaxTextBytes = 16 << 20;

std::optional<double> ParseNumber(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

// yaml-cpp turns the escapes \N and \_ into one byte of Latin-1, in text that is otherwise UTF-8.
std::string WithLatin1Encoded(const std::string& scalar) {
  std::string text;
  int bytes_due = 0;
  for (const char byte : scalar) {
    const int ones = std::countl_one(static_cast<uint8_t>(byte));
    if (ones == 1 && bytes_due <= 0) text += '\xC2';
    bytes_due = (ones == 1 ? bytes_due : ones) - 1;
    text += byte;
  }
  return text;
}

// Python takes these for line breaks and indents what follows them, while yaml-cpp does not.
std::string WithoutIndents(std::string text) {
  for (const std::string_view indent : {"\u0085 ", "\u2028 ", "\u2029 "}) {
    for (size_t at = 0; (at = text.find(indent, at)) != std::string::npos;)
      text.erase(at + indent.size() - 1, 1);
  }
  return text;
}

}  // namespace

Setting::Setting(const YAML::Node& node, std::string path)
    : node_(node.IsDefined() ? node : YAML::Node()), path_(std::move(path)) {}

Setting Setting::operator[](const std::string& key) const {
  Check(!*this || is_map(), "{} is not a map", path_);
  return {*this ? node_[key] : YAML::Node(), path_ + (path_.ends_with(':') ? " " : ".") + key};
}

std::vector<std::string> Setting::Keys() const {
  Check(!*this || is_map(), "{} is not a map", path_);
  std::vector<std::string> keys;
  for (const auto& entry : node_) keys.push_back(entry.first.Scalar());
  return keys;
}

std::vector<Setting> Setting::Items() const {
  std::vector<Setting> items;
  if (!is_list()) {
    if (*this) items.push_back(*this);
    return items;
  }
  for (const auto& item : node_)
    items.emplace_back(item, fmt::format("{}[{}]", path_, items.size()));
  return items;
}

std::string Setting::Text() const {
  Check(static_cast<bool>(*this), "{} is missing", path_);
  Check(node_.IsScalar(), "{} is not a single value", path_);
  return WithoutIndents(WithLatin1Encoded(node_.Scalar()));
}

std::vector<std::string> Setting::Texts() const {
  std::vector<std::string> texts;
  for (const Setting& item : Items()) texts.push_back(item.Text());
  return texts;
}

double Setting::Number() const {
  const std::string text = Text();
  const size_t slash = text.find('/');
  const auto dividend = ParseNumber(std::string_view(text).substr(0, slash));
  const auto divisor =
      slash == std::string::npos ? 1.0 : ParseNumber(std::string_view(text).substr(slash + 1));
  Check(dividend && divisor && std::isfinite(*dividend / *divisor), "{} is '{}', not a number",
        path_, text);
  return *dividend / *divisor;
}

int Setting::Integer() const {
  const double number = Number();
  Check(number == std::floor(number) && std::abs(number) < 1e9, "{} is {}, not an integer in range",
        path_, number);
  return static_cast<int>(number);
}

int Setting::Side() const {
  constexpr int kMaxSide = 1 << 15;
  const int side = Integer();
  Check(side > 0 && side <= kMaxSide, "{} is {}, not a size from 1 to {}", path_, side, kMaxSide);
  return side;
}

bool Setting::Flag() const {
  bool flag = false;
  Check(YAML::convert<bool>::decode(node_, flag), "{} is neither true nor false", path_);
  return flag;
}

std::array<float, 3> Setting::Colours() const {
  const std::vector<Setting> items = Items();
  Check(items.size() == 1 || items.size() == 3, "{} has {} numbers, not 3", path_, items.size());
  std::array<float, 3> colours{};
  for (size_t c = 0; c < 3; ++c) colours[c] = static_cast<float>(items[c % items.size()].Number());
  return colours;
}

void ExpectOnly(const Setting& settings, std::initializer_list<std::string_view> known) {
  for (const std::string& key : settings.Keys()) {
    Check(std::ranges::count(known, key) > 0, "{} is a setting that Skiff does not know",
          settings[key].path());
  }
}

std::vector<Step> StepsOf(const Setting& list) {
  std::vector<Step> steps;
  for (const Setting& item : list.Items()) {
    const std::vector<std::string> keys = item.Keys();
    if (item["type"]) {
      steps.push_back({item["type"].Text(), item});
    } else {
      Check(keys.size() == 1, "{} is not a step", item.path());
      steps.push_back({keys[0], item[keys[0]]});
    }
  }
  return steps;
}

std::filesystem::path FolderOf(const std::filesystem::path& model) {
  std::error_code ignored;
  if (std::filesystem::is_directory(model, ignored)) return model;
  return model.has_parent_path() ? model.parent_path() : ".";
}

Setting ReadConfig(const std::filesystem::path& model) {
  for (const char* name : {"inference.yml", "infer_cfg.yml", "deploy.yaml"}) {
    const std::filesystem::path file = FolderOf(model) / name;
    // A broken link is an error, and not the lack of a file.
    if (std::error_code ignored;
        !std::filesystem::exists(std::filesystem::symlink_status(file, ignored)))
      continue;
    try {
      const YAML::Node root = YAML::Load(ReadText(file));
      Check(root.IsMap(), "{} holds no settings", os::ToText(file));
      return {root, os::ToText(file) + ":"};
    } catch (const YAML::Exception& error) {
      Fail("{} is not valid YAML: {}", os::ToText(file), error.what());
    }
  }
  return {};
}

std::string ReadText(const std::filesystem::path& file) {
  std::error_code error;
  const uintmax_t bytes = std::filesystem::file_size(file, error);
  Check(!error, "cannot read {}: {}", os::ToText(file), error.message());
  Check(bytes <= kMaxTextBytes, "{} has over {} MB", os::ToText(file), kMaxTextBytes >> 20);
  FileLog::Note({file});
  std::string text(bytes, '\0');
  std::ifstream stream(file, std::ios::binary);
  Check(stream.read(text.data(), std::ssize(text)).good(), "cannot read {}", os::ToText(file));
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  Check(simdjson::validate_utf8(text) && text.find('\0') == std::string::npos,
        "{} is not in UTF-8: save it in that encoding", os::ToText(file));
  return text;
}

std::vector<std::string> ReadLines(const std::filesystem::path& file) {
  std::istringstream text(ReadText(file));
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) {
    if (line.ends_with('\r')) line.pop_back();
    lines.push_back(line);
  }
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  return lines;
}

}  // namespace skiff::tasks
