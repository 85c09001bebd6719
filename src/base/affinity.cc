#include "base/affinity.h"

#include <cpuinfo.h>

#include <algorithm>

namespace skiff {
namespace {

std::optional<cpu_set_t> AllowedCores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return std::nullopt;
  return allowed;
}

// cpuinfo lists an ARM processor's cores from the fastest kind to the slowest.
std::vector<Core> UsableCores() {
  const std::optional<cpu_set_t> allowed = AllowedCores();
  if (!allowed || !cpuinfo_initialize()) return {};
  std::vector<Core> cores;
  const cpuinfo_core* previous = cpuinfo_get_processor(0)->core;
  int tier = 0;
  for (const cpuinfo_processor& processor :
       std::span(cpuinfo_get_processors(), cpuinfo_get_processors_count())) {
    const cpuinfo_core* core = processor.core;
    if (core->uarch != previous->uarch || core->frequency != previous->frequency) ++tier;
    previous = core;
    if (CPU_ISSET(processor.linux_id, &*allowed)) cores.push_back({processor.linux_id, tier});
  }
  return cores;
}

}  // namespace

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
  return wanted == Cores::kAny ? std::vector<int>() : ChooseCores(UsableCores(), wanted, threads);
}

PinnedThread::PinnedThread(std::span<const int> ids) {
  if (ids.empty()) return;
  cpu_set_t chosen;
  CPU_ZERO(&chosen);
  for (const int id : ids) CPU_SET(id, &chosen);
  before_ = AllowedCores();
  // A phone refuses cores that it has switched off, and the run then goes unbound.
  if (before_) sched_setaffinity(0, sizeof(chosen), &chosen);
}

PinnedThread::~PinnedThread() {
  if (before_) sched_setaffinity(0, sizeof(*before_), &*before_);
}

}  // namespace skiff
