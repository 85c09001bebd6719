#include "page_printer.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "base/os/file.h"
#include "base/os/terminal.h"
#include "text.h"

namespace skiff::cli {

std::vector<Input> InputsOf(const PageArguments& arguments) {
  if (std::ranges::count(arguments.inputs, "-") > 1) Refuse("standard input can be read only once");
  std::vector<Input> inputs;
  inputs.reserve(arguments.inputs.size());
  for (const std::string& input : arguments.inputs) {
    inputs.emplace_back(std::filesystem::path(input == "-" ? os::kStandardInput : input));
  }
  return inputs;
}

std::string JsonNumber(float number, int decimals) {
  return std::isfinite(number) ? fmt::format("{:.{}f}", number, decimals) : "null";
}

std::string JsonPoints(std::span<const Point> points) {
  return JsonList(points, [](Point point) {
    return fmt::format("[{}, {}]", JsonNumber(point.x, 1), JsonNumber(point.y, 1));
  });
}

std::string PagePrinter::FileOf(const Page& page) const {
  return arguments_.inputs[page.input] == "-" ? "-" : page.file;
}

std::string PagePrinter::TitleOf(const Page& page) const {
  return Printable(FileOf(page)) + (page.pages > 1 ? fmt::format(", page {}", page.number) : "");
}

void PagePrinter::ReportFailure(const Page& page) {
  all_succeeded_ = false;
  progress_.Erase();
  Report(Error(TitleOf(page) + ": " + Printable(page.error)));
  progress_.Update(page.progress, 1);
}

void PagePrinter::Print(const Page& page, std::string_view result) {
  std::string text(result);
  if (arguments_.json) {
    text = fmt::format("{{\"file\": {}, \"page\": {}, {}}}\n", JsonString(FileOf(page)),
                       page.number, result);
  } else if (arguments_.inputs.size() > 1 || page.pages > 1 ||
             FileOf(page) != arguments_.inputs[0]) {
    text = fmt::format("{}==> {} <==\n{}", has_printed_ ? "\n" : "", TitleOf(page), result);
  }
  has_printed_ = true;
  if (os::IsTerminal(stdout)) progress_.Erase();
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    Refuse("cannot write to standard output");
  }
  if (page.progress < 1) progress_.Update(page.progress, 1);
}

}  // namespace skiff::cli
