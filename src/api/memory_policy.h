// Decides when a session gives back the memory of its largest request. Fresh pages can cost as much
// as a run, so a stream of changing shapes keeps its memory.
#pragma once

#include <cstddef>

namespace skiff {

class MemoryPolicy {
 public:
  // Takes the bytes that a request needed, and returns whether to give the memory back now.
  bool Record(size_t needed);
  // Whether the memory is worth giving back if no request comes for a while.
  bool HoldsMuch() const;
  // Call this whenever the memory has been given back.
  void Reset() { *this = {}; }

 private:
  size_t held_ = 0;
  // This sums how many times too large the memory was, over the latest run of small requests.
  size_t excess_ = 0;
};

}  // namespace skiff
