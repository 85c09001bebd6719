// Lets a device's module check the run's time limit. A module has its own copy of CheckDeadline,
// which does not see the limits that the library has put in force.
#pragma once

#include "runtime/backend.h"

namespace skiff::runtime {

// The library makes a session's Deadline, with its own function, before any execution starts.
struct Deadline final : Workspace {
  explicit Deadline(void (*check)()) : check(check) {}
  size_t ReleaseMemory() override { return 0; }

  void (*const check)();
};

}  // namespace skiff::runtime
