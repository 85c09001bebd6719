#include "base/cores.h"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string>
#include <thread>

#include "base/os/threads.h"
#include "skiff/options.h"

namespace skiff {
namespace {

// No limit is "max" in version 2 of control groups, which fails to parse, and -1 in version 1.
std::optional<int> QuotaOfGroup(const std::filesystem::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::clamp<int64_t>(quota / period, 1, INT32_MAX));
}

}  // namespace

std::optional<int> QuotaInCores(const std::filesystem::path& membership,
                                const std::filesystem::path& mount) {
  std::optional<int> tightest;
  std::ifstream lines(membership);
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(lines, id, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    const std::filesystem::path root = controllers.empty() ? mount : mount / "cpu";
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      if (const auto cores = QuotaOfGroup(root / group)) {
        tightest = std::min(*cores, tightest.value_or(*cores));
      }
      if (group.empty()) break;
    }
  }
  return tightest;
}

int AvailableThreads() {
  const size_t allowed = os::AllowedCores().size();
  const auto cores = static_cast<int>(allowed > 0 ? allowed : std::thread::hardware_concurrency());
  // Only Linux has these files.
  return std::clamp(cores, 1,
                    QuotaInCores("/proc/self/cgroup", "/sys/fs/cgroup").value_or(INT32_MAX));
}

}  // namespace skiff
