#include "api/load_limits.h"

#include <algorithm>
#include <cmath>

#include "base/check.h"

namespace skiff {
namespace {

constexpr size_t kMegabyte = size_t{1} << 20;
constexpr size_t kDefaultBytes = 2048 * kMegabyte;
constexpr double kDefaultSeconds = 6;

// An int8 weight may become a float, which Winograd's transform makes seven times as large.
constexpr size_t kSpareBytes = 32 * kMegabyte;
constexpr size_t kBytesForEachByte = 32;
// Ordinary models need a small part of this, which leaves room for emulators.
constexpr double kSpareSeconds = 0.5;
constexpr double kSecondsForEachMegabyte = 2;

}  // namespace

Limits LoadLimits(const Options& options, size_t file_bytes) {
  Check(options.time_limit >= 0, "the time limit is {} seconds", options.time_limit);
  const size_t bytes =
      options.memory_limit > 0 ? std::min(options.memory_limit, SIZE_MAX / 2) : kDefaultBytes;
  const double seconds = options.time_limit > 0 ? options.time_limit : kDefaultSeconds;
  const double megabytes = static_cast<double>(file_bytes) / kMegabyte;
  return {bytes + kSpareBytes + kBytesForEachByte * file_bytes,
          seconds + kSpareSeconds + std::round(10 * kSecondsForEachMegabyte * megabytes) / 10,
          options.should_stop, Limits::Of::kLoad};
}

}  // namespace skiff
