#include "base/os/cpu.h"

#include <cpuinfo.h>

#include "base/os/windows/api.h"

namespace skiff::os {

// Windows makes room for a thread's tiles when it first uses them. XCR0 alone would mislead under
// Wine, which does not ask Linux for them.
bool RequestAmx() {
  constexpr int kTileData = 18;
  return (GetEnabledXStateFeatures() >> kTileData & 1) != 0;
}

int IdOf(const cpuinfo_processor& processor) {
  return processor.windows_group_id * kCoresInGroup + processor.windows_processor_id;
}

}  // namespace skiff::os
