#include "console.h"

#include <algorithm>
#include <cstdio>

#include "base/os/terminal.h"

namespace skiff::cli {

using std::chrono::steady_clock;
using namespace std::chrono_literals;

void Report(const std::exception& error) {
  std::fflush(stdout);
  std::fprintf(stderr, "skiff: %s\n", error.what());
}

std::string ShapeText(const std::vector<int64_t>& shape) {
  std::vector<std::string> extents;
  extents.reserve(shape.size());
  for (const int64_t extent : shape) extents.push_back(extent < 0 ? "?" : std::to_string(extent));
  return fmt::format("[{}]", fmt::join(extents, ", "));
}

void PrintTable(std::string_view alignment, const Rows& rows) {
  std::vector<size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      line += "  " + (alignment[i] == '<' ? row[i] + padding : padding + row[i]);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    fmt::print("{}\n", line);
  }
}

Progress::Progress(std::string_view activity)
    : activity_(activity),
      next_update_(os::IsTerminal(stderr) ? steady_clock::now() + 500ms
                                          : steady_clock::time_point::max()) {}

void Progress::Update(double done, double total) {
  const auto now = steady_clock::now();
  if (now < next_update_) return;
  next_update_ = now + 200ms;
  fmt::print(stderr, "\r{} {:.0f}%\033[K", activity_, 100 * std::min(done / total, 1.0));
  shown_ = true;
}

void Progress::Erase() {
  if (std::exchange(shown_, false)) std::fputs("\r\033[K", stderr);
}

}  // namespace skiff::cli
