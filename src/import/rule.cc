#include "import/rule.h"

#include <algorithm>
#include <array>
#include <unordered_map>

namespace skiff::import {
namespace {

using Index = std::unordered_map<std::string_view, const Rule*>;

Index IndexBy(std::string_view Rule::* names) {
  Index index;
  for (const Family& family : Families()) {
    for (const Rule& rule : family.rules) {
      for (std::string_view name : Words(rule.*names)) index.emplace(name, &rule);
    }
  }
  return index;
}

}  // namespace

std::span<const Family> Families() {
  static const std::array kFamilies = {Activations(),   Arithmetic(), Convolutions(), Resampling(),
                                       Normalization(), Products(),   Reductions(),   Creation(),
                                       Shaping(),       Slicing(),    Indexing(),     Detection()};
  return kFamilies;
}

const Rule* FindRule(formats::Dialect dialect, std::string_view type) {
  static const Index kFluid = IndexBy(&Rule::fluid_names);
  static const Index kPir = IndexBy(&Rule::pir_names);
  const Index& index = dialect == formats::Dialect::kPir ? kPir : kFluid;
  const auto found = index.find(type);
  return found == index.end() ? nullptr : found->second;
}

std::vector<std::string_view> Words(std::string_view text, char separator) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) words.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return words;
}

}  // namespace skiff::import
