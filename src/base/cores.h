// How many cores the process may keep busy.
#pragma once

#include <filesystem>
#include <optional>

namespace skiff {

// The tightest CPU quota, in whole cores and at least 1, of the control groups that `membership`
// (/proc/self/cgroup) names under `mount` (/sys/fs/cgroup), and of their ancestors.
std::optional<int> QuotaInCores(const std::filesystem::path& membership,
                                const std::filesystem::path& mount);

}  // namespace skiff
