// The timing helpers that the benchmark programs share.
#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

#include "skiff/skiff.h"

namespace skiff::bench {

using Clock = std::chrono::steady_clock;

inline double RunMilliseconds(Session& session, const std::vector<Tensor>& inputs) {
  const auto start = Clock::now();
  session.Run(inputs);
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

inline double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

}  // namespace skiff::bench
