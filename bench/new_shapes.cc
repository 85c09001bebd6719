// What a shape that a GPU session has never seen costs, over the same request repeated. Each run
// gets its input newly read, so that only the shape differs and not what the caches hold. Usage:
// new_shapes MODEL fp32|half    The requests are the folders MODEL/stream/*/in.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <set>

#include "inputs.h"

namespace {

std::vector<skiff::Tensor> InputsOf(const skiff::Session& session,
                                    const std::filesystem::path& request) {
  return skiff::cli::GatherInputs(session.model(), {}, request / "in");
}

double Milliseconds(skiff::Session& session, const std::filesystem::path& request) {
  const std::vector<skiff::Tensor> inputs = InputsOf(session, request);
  const auto start = std::chrono::steady_clock::now();
  session.Run(inputs);
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

void Measure(const std::filesystem::path& folder, skiff::Precision precision) {
  skiff::Session session(
      skiff::Model::Load(folder, {.device = skiff::Device::kCuda, .precision = precision}));
  const std::set<std::filesystem::path> requests(
      std::filesystem::directory_iterator(folder / "stream"), {});
  std::set<std::vector<int64_t>> seen;
  std::vector<double> ratios;
  double new_ms = 0;
  double repeated_ms = 0;
  for (const std::filesystem::path& request : requests) {
    const double first = Milliseconds(session, request);
    std::vector<double> repeats(15);
    for (double& time : repeats) time = Milliseconds(session, request);
    // The very first request pays for starting up.
    if (!seen.insert(InputsOf(session, request)[0].shape()).second || seen.size() == 1) continue;
    new_ms += first;
    repeated_ms += Median(repeats);
    ratios.push_back(first / Median(repeats));
  }
  fmt::print(
      "new {:.3f} ms, repeated {:.3f} ms; ratio of the means {:.2f}, median {:.2f}, worst {:.2f}\n",
      new_ms / ratios.size(), repeated_ms / ratios.size(), new_ms / repeated_ms, Median(ratios),
      std::ranges::max(ratios));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw skiff::Error("usage: new_shapes MODEL fp32|half");
  Measure(argv[1],
          std::string_view(argv[2]) == "half" ? skiff::Precision::kHalf : skiff::Precision::kFp32);
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
