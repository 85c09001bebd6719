#include "base/os/clock.h"

#include <bit>

#include "base/os/windows/api.h"

namespace skiff::os {

int64_t CoarseNanoseconds() { return static_cast<int64_t>(GetTickCount64()) * 1'000'000; }

double ThreadCpuSeconds() {
  constexpr double kSecondsInUnit = 100e-9;
  FILETIME unused = {};
  FILETIME kernel = {};
  FILETIME user = {};
  GetThreadTimes(GetCurrentThread(), &unused, &unused, &kernel, &user);
  const uint64_t units = std::bit_cast<uint64_t>(kernel) + std::bit_cast<uint64_t>(user);
  return static_cast<double>(units) * kSecondsInUnit;
}

}  // namespace skiff::os
