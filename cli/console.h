// Prints errors, tables and progress for the user.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <chrono>
#include <cstdint>
#include <exception>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "skiff/error.h"

namespace skiff::cli {

template <typename... Args>
[[noreturn]] void Refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

void Report(const std::exception& error);

// Formats a shape as in "[?, 3, 224, 224]".
std::string ShapeText(const std::vector<int64_t>& shape);

// Prints indented columns. `alignment` has a '<' or a '>' for each.
using Rows = std::vector<std::vector<std::string>>;
void PrintTable(std::string_view alignment, const Rows& rows);

// Shows progress on standard error once the work has taken a while, and only on a terminal.
class Progress {
 public:
  explicit Progress(std::string_view activity);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { Erase(); }

  void Update(double done, double total);
  // Makes room for other output.
  void Erase();

 private:
  std::string_view activity_;
  std::chrono::steady_clock::time_point next_update_;
  bool shown_ = false;
};

}  // namespace skiff::cli
