#include "base/os/threads.h"

#include <utility>

#include "base/os/windows/api.h"

namespace skiff::os {
namespace {

thread_local std::span<const int> bound_to;

// A thread's affinity lies within one processor group, so threads take the cores' groups in turn.
GROUP_AFFINITY NextGroupAmong(std::span<const int> ids) {
  static std::atomic<size_t> turn = 0;
  GROUP_AFFINITY affinity = {};
  affinity.Group = static_cast<WORD>(ids[turn++ % ids.size()] / kCoresInGroup);
  for (const int id : ids) {
    if (id / kCoresInGroup == affinity.Group) affinity.Mask |= KAFFINITY{1} << id % kCoresInGroup;
  }
  return affinity;
}

}  // namespace

std::vector<int> AllowedCores() {
  if (!bound_to.empty()) return {bound_to.begin(), bound_to.end()};
  DWORD_PTR of_process = 0;
  DWORD_PTR of_system = 0;
  GROUP_AFFINITY own = {};
  GetProcessAffinityMask(GetCurrentProcess(), &of_process, &of_system);
  GetThreadGroupAffinity(GetCurrentThread(), &own);
  std::vector<int> ids;
  // The masks describe one group. A process that is not confined within it may use all groups.
  if (of_process != of_system) {
    for (int core = 0; core < kCoresInGroup; ++core) {
      if ((of_process >> core & 1) != 0) ids.push_back(own.Group * kCoresInGroup + core);
    }
    return ids;
  }
  for (WORD group = 0; group < GetActiveProcessorGroupCount(); ++group) {
    for (int core = 0; std::cmp_less(core, GetActiveProcessorCount(group)); ++core)
      ids.push_back(group * kCoresInGroup + core);
  }
  return ids;
}

int CurrentCore() {
  PROCESSOR_NUMBER core = {};
  GetCurrentProcessorNumberEx(&core);
  return core.Group * kCoresInGroup + core.Number;
}

std::shared_ptr<void> BindThread(std::span<const int> ids) {
  const auto kept = std::make_shared<const std::vector<int>>(ids.begin(), ids.end());
  const GROUP_AFFINITY chosen = NextGroupAmong(ids);
  GROUP_AFFINITY before = {};
  if (SetThreadGroupAffinity(GetCurrentThread(), &chosen, &before) == 0) return nullptr;
  return {nullptr, [kept, before, outer = std::exchange(bound_to, *kept)](void*) {
            bound_to = outer;
            SetThreadGroupAffinity(GetCurrentThread(), &before, nullptr);
          }};
}

std::thread StartThread(std::function<void()> work) {
  if (bound_to.empty() && GetActiveProcessorGroupCount() == 1) return std::thread(std::move(work));
  return std::thread([ids = AllowedCores(), work = std::move(work)] {
    const std::shared_ptr<void> binding = BindThread(ids);
    work();
  });
}

void SleepWhileEqual(std::atomic<int>& value, int old) {
  while (value == old) WaitOnAddress(&value, &old, sizeof(old), INFINITE);
}

void WakeAll(std::atomic<int>& value) { WakeByAddressAll(&value); }

void OnFork(void (*)(), void (*)(), void (*)()) {}

}  // namespace skiff::os
