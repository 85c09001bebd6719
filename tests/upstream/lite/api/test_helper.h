// The helpers that Paddle-Lite's model tests expect under this name.
#pragma once

#include <gflags/gflags.h>
#include <glog/logging.h>

#include <chrono>
#include <cmath>

DEFINE_string(model_dir, "", "The model's folder");
DEFINE_int32(warmup, 0, "Runs before the timed ones");
DEFINE_int32(repeats, 1, "Timed runs");
DEFINE_int32(threads, 1, "Threads");

inline double GetCurrentUS() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::micro>(now).count();
}
