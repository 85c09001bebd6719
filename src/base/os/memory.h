// Takes memory from the system in whole pages, gives it back, and tells how much is in use.
#pragma once

#include <cstddef>
#include <memory>

namespace skiff::os {

inline constexpr size_t kHugePage = size_t{2} << 20;

// Returns zeros, in huge pages where the system grants them to anyone, or null if memory runs out.
std::shared_ptr<void> MapPages(size_t bytes);

// Frees the whole pages within the range, whose contents are lost, before their block is freed.
void DiscardPages(const void* start, size_t bytes);

// The bytes of this process that are in RAM.
struct ResidentMemory {
  size_t now = 0;
  size_t peak = 0;
};
ResidentMemory MeasureResidentMemory();

}  // namespace skiff::os
