// How an Attribute of the type kStrings holds its list: as one text, in which a zero ends each
// item. Only custom operators read such lists.
#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/check.h"
#include "formats/program.h"

namespace skiff::formats {

inline void AppendToTextList(std::string_view item, std::string& list) {
  Check(item.find('\0') == std::string_view::npos, "a list of strings holds a zero byte");
  list.append(item).push_back('\0');
}

inline std::vector<std::string> TextListOf(const Attribute& attribute) {
  std::vector<std::string> items;
  const auto* list = std::get_if<std::string>(&attribute.value);
  for (size_t start = 0; list != nullptr && start < list->size(); start += items.back().size() + 1)
    items.emplace_back(list->c_str() + start);
  return items;
}

}  // namespace skiff::formats
