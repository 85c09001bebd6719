// The program behind `bench new-shapes`. For each shape in MODEL/stream/*/in, it prints the
// milliseconds of a CUDA session's first run and the median of the repeats.
#include <fmt/core.h>

#include <cstdio>
#include <filesystem>
#include <set>

#include "inputs.h"
#include "timing.h"

namespace skiff::bench {
namespace {

void Measure(const std::filesystem::path& folder, Precision precision) {
  Session session(Model::Load(folder, {.device = Device::kCuda, .precision = precision}));
  const std::set<std::filesystem::path> requests(
      std::filesystem::directory_iterator(folder / "stream"), {});
  std::set<std::vector<int64_t>> seen;
  for (const std::filesystem::path& request : requests) {
    // Each run gets its input newly read, so that the caches favour no run.
    const auto read = [&] { return cli::GatherInputs(session.model(), {}, request / "in"); };
    const double first = RunMilliseconds(session, read());
    std::vector<double> repeats(15);
    for (double& time : repeats) time = RunMilliseconds(session, read());
    // The very first request is left out, since it pays for starting up.
    if (seen.insert(read()[0].shape()).second && seen.size() > 1)
      fmt::print("{} {}\n", first, Median(repeats));
  }
}

}  // namespace
}  // namespace skiff::bench

int main(int argc, char** argv) try {
  if (argc != 3) throw skiff::Error("usage: bench_new_shapes MODEL fp32|half");
  const bool half = std::string_view(argv[2]) == "half";
  skiff::bench::Measure(argv[1], half ? skiff::Precision::kHalf : skiff::Precision::kFp32);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
