#include "base/os/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <string>

namespace skiff::os {

std::shared_ptr<void> MapPages(size_t bytes) {
  // The surplus lets the block start on a huge page. It is never touched, so it costs nothing.
  const size_t length = bytes + kHugePage;
  void* mapping = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  void* start = mapping;
  size_t space = length;
  std::align(kHugePage, bytes, start, space);
  madvise(start, bytes, MADV_HUGEPAGE);
  return {start, [mapping, length](void*) { munmap(mapping, length); }};
}

void DiscardPages(const void* start, size_t bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* first = const_cast<void*>(start);
  if (std::align(page, page, first, bytes) != nullptr)
    madvise(first, bytes / page * page, MADV_DONTNEED);
}

ResidentMemory MeasureResidentMemory() {
  std::ifstream status("/proc/self/status");
  ResidentMemory kilobytes;
  for (std::string word; status >> word;) {
    if (word == "VmRSS:") status >> kilobytes.now;
    if (word == "VmHWM:") status >> kilobytes.peak;
  }
  return {kilobytes.now << 10, kilobytes.peak << 10};
}

}  // namespace skiff::os
