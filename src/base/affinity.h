// Binding threads to the big or the little cores of a processor that has both.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/os/cpu.h"
#include "skiff/options.h"

namespace skiff {

using os::Core;

// Returns the ids of the cores that `wanted` means for this many threads. If that is all of them,
// no binding is needed and the result is empty.
std::vector<int> ChooseCores(std::span<const Core> cores, Cores wanted, int threads);
// Chooses among the cores that the calling thread may use.
std::vector<int> ChooseCores(Cores wanted, int threads);

// Keeps the calling thread on some cores while it lives. Threads that os::StartThread starts
// meanwhile stay there.
class PinnedThread {
 public:
  explicit PinnedThread(std::span<const int> ids);
  PinnedThread(const PinnedThread&) = delete;
  PinnedThread& operator=(const PinnedThread&) = delete;

 private:
  std::shared_ptr<void> binding_;
};

}  // namespace skiff
