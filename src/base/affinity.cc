#include "base/affinity.h"

#include <algorithm>

#include "base/os/threads.h"

namespace skiff {

std::vector<int> ChooseCores(std::span<const Core> cores, Cores wanted, int threads) {
  if (wanted == Cores::kAny || cores.empty()) return {};
  std::vector<int> tiers(cores.size());
  std::ranges::transform(cores, tiers.begin(), &Core::tier);
  std::ranges::sort(tiers);
  const int last_needed = tiers[std::clamp<size_t>(threads, 1, tiers.size()) - 1];
  std::vector<int> ids;
  for (const Core& core : cores) {
    const bool is_little = core.tier == tiers.back();
    if (wanted == Cores::kFastest ? core.tier <= last_needed
                                  : is_little == (wanted == Cores::kLittle))
      ids.push_back(core.id);
  }
  if (ids.size() == cores.size()) ids.clear();
  return ids;
}

std::vector<int> ChooseCores(Cores wanted, int threads) {
  return wanted == Cores::kAny ? std::vector<int>()
                               : ChooseCores(os::UsableCores(), wanted, threads);
}

// A phone refuses cores that it has switched off, and the run then goes unbound.
PinnedThread::PinnedThread(std::span<const int> ids)
    : binding_(ids.empty() ? nullptr : os::BindThread(ids)) {}

}  // namespace skiff
