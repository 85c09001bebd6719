// The clocks that std::chrono lacks.
#pragma once

#include <cstdint>

namespace skiff::os {

// This clock ticks only every few milliseconds, but is several times cheaper to read than others.
int64_t CoarseNanoseconds();

// Returns the time for which the calling thread has had a core.
double ThreadCpuSeconds();

}  // namespace skiff::os
