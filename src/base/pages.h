// Gives memory back to the system before its block is freed.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <memory>

namespace skiff {

// Frees the whole pages within the range, whose contents are lost.
inline void DiscardPages(const void* start, size_t bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* first = const_cast<void*>(start);
  if (std::align(page, page, first, bytes) != nullptr)
    madvise(first, bytes / page * page, MADV_DONTNEED);
}

}  // namespace skiff
