// Binding threads to the big or the little cores of a processor that has both.
#pragma once

#include <sched.h>

#include <optional>
#include <span>
#include <vector>

#include "skiff/options.h"

namespace skiff {

struct Core {
  int id = 0;    // As the system numbers it.
  int tier = 0;  // Cores of one kind share a tier, and the fastest have the lowest.
};

// Returns the ids of the cores that `wanted` means for this many threads. If that is all of them,
// no binding is needed and the result is empty.
std::vector<int> ChooseCores(std::span<const Core> cores, Cores wanted, int threads);
// Chooses among the cores that the calling thread may use.
std::vector<int> ChooseCores(Cores wanted, int threads);

// Keeps the calling thread on some cores while it lives. Threads that start meanwhile stay there.
class PinnedThread {
 public:
  explicit PinnedThread(std::span<const int> ids);
  PinnedThread(const PinnedThread&) = delete;
  PinnedThread& operator=(const PinnedThread&) = delete;
  ~PinnedThread();

 private:
  std::optional<cpu_set_t> before_;
};

}  // namespace skiff
