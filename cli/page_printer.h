// What ocr and predict share: their inputs, and the printing of each page as soon as it is done.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "console.h"
#include "page_commands.h"

namespace skiff::cli {

std::vector<Input> InputsOf(const PageArguments& arguments);

// A number that is not finite becomes null.
std::string JsonNumber(float number, int decimals);
std::string JsonPoints(std::span<const Point> points);

template <typename Items, typename ToJson>
std::string JsonList(const Items& items, const ToJson& to_json) {
  std::string list;
  for (const auto& item : items) list += (list.empty() ? "" : ", ") + to_json(item);
  return '[' + list + ']';
}

class PagePrinter {
 public:
  explicit PagePrinter(const PageArguments& arguments) : arguments_(arguments) {}

  bool all_succeeded() const { return all_succeeded_; }

  void ReportFailure(const Page& page);
  // `result` is lines of text. With --json, it is the members that follow "file" and "page".
  void Print(const Page& page, std::string_view result);

 private:
  std::string FileOf(const Page& page) const;
  std::string TitleOf(const Page& page) const;

  const PageArguments& arguments_;
  Progress progress_{"reading"};
  bool has_printed_ = false;
  bool all_succeeded_ = true;
};

}  // namespace skiff::cli
