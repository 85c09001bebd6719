#include "base/os/threads.h"

#include <pthread.h>
#include <sched.h>

#include <utility>

namespace skiff::os {

std::vector<int> AllowedCores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return {};
  std::vector<int> ids;
  for (int id = 0; id < CPU_SETSIZE; ++id) {
    if (CPU_ISSET(id, &allowed)) ids.push_back(id);
  }
  return ids;
}

int CurrentCore() { return sched_getcpu(); }

std::shared_ptr<void> BindThread(std::span<const int> ids) {
  cpu_set_t before;
  if (sched_getaffinity(0, sizeof(before), &before) != 0) return nullptr;
  cpu_set_t chosen;
  CPU_ZERO(&chosen);
  for (const int id : ids) CPU_SET(id, &chosen);
  sched_setaffinity(0, sizeof(chosen), &chosen);
  return {nullptr, [before](void*) { sched_setaffinity(0, sizeof(before), &before); }};
}

std::thread StartThread(std::function<void()> work) { return std::thread(std::move(work)); }

void SleepWhileEqual(std::atomic<int>& value, int old) { value.wait(old); }

void WakeAll(std::atomic<int>& value) { value.notify_all(); }

void OnFork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(before, in_parent, in_child);
}

}  // namespace skiff::os
