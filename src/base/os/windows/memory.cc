#include "base/os/memory.h"

#include "base/os/windows/api.h"

// It needs windows.h before it.
#include <psapi.h>

namespace skiff::os {

// Large pages need a privilege that users do not have.
std::shared_ptr<void> MapPages(size_t bytes) {
  void* start = VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (start == nullptr) return nullptr;
  return {start, [](void* block) { VirtualFree(block, 0, MEM_RELEASE); }};
}

void DiscardPages(const void* start, size_t bytes) {
  constexpr size_t kPage = 4096;
  void* first = const_cast<void*>(start);
  if (std::align(kPage, kPage, first, bytes) == nullptr) return;
  VirtualAlloc(first, bytes / kPage * kPage, MEM_RESET, PAGE_READWRITE);
  // On pages that are not locked, this takes them out of the working set.
  VirtualUnlock(first, bytes / kPage * kPage);
}

ResidentMemory MeasureResidentMemory() {
  PROCESS_MEMORY_COUNTERS counters = {};
  K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof(counters));
  return {counters.WorkingSetSize, counters.PeakWorkingSetSize};
}

}  // namespace skiff::os
