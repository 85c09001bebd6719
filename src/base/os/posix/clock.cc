#include "base/os/clock.h"

#include <ctime>
#include <ratio>

namespace skiff::os {
namespace {

int64_t Nanoseconds(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return int64_t{now.tv_sec} * std::nano::den + now.tv_nsec;
}

}  // namespace

int64_t CoarseNanoseconds() { return Nanoseconds(CLOCK_MONOTONIC_COARSE); }

double ThreadCpuSeconds() {
  return static_cast<double>(Nanoseconds(CLOCK_THREAD_CPUTIME_ID)) / std::nano::den;
}

}  // namespace skiff::os
