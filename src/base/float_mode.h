// Setting a thread's floating-point mode for the length of a run.
#pragma once

#include <cstdint>

namespace skiff {

// Treats denormal floats as zeros on this thread while it lives: they can be 100 times slower.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  uint64_t saved_;
};

}  // namespace skiff
