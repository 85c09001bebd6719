// The program behind `bench scaling`. For N = 1, 2, 4... cores it prints N, the milliseconds of a
// session with N threads, and the requests a second from N sessions of one thread.
#include <fmt/core.h>

#include <atomic>
#include <cstdio>
#include <filesystem>
#include <thread>
#include <vector>

#include "inputs.h"
#include "timing.h"

namespace skiff::bench {
namespace {

constexpr auto kDuration = std::chrono::milliseconds(400);

double MedianMilliseconds(const Model& model, const std::vector<Tensor>& inputs) {
  Session session(model);
  session.Run(inputs);
  std::vector<double> times;
  for (const auto end = Clock::now() + kDuration; Clock::now() < end;)
    times.push_back(RunMilliseconds(session, inputs));
  return Median(times);
}

double RequestsPerSecond(const Model& model, const std::vector<Tensor>& inputs, int sessions) {
  std::atomic<double> rate = 0;
  std::vector<std::jthread> callers(sessions);
  for (std::jthread& caller : callers)
    caller = std::jthread([&] { rate += 1e3 / MedianMilliseconds(model, inputs); });
  callers.clear();
  return rate;
}

void Measure(const std::filesystem::path& folder, const std::filesystem::path& request) {
  const Model single = Model::Load(folder, {.threads = 1});
  const std::vector<Tensor> inputs = cli::GatherInputs(single, {}, request);
  for (int cores = 1; cores <= AvailableThreads(); cores *= 2) {
    const double ms = MedianMilliseconds(Model::Load(folder, {.threads = cores}), inputs);
    fmt::print("{} {} {}\n", cores, ms, RequestsPerSecond(single, inputs, cores));
  }
}

}  // namespace
}  // namespace skiff::bench

int main(int argc, char** argv) try {
  if (argc != 3) throw skiff::Error("usage: bench_scaling MODEL INPUTS");
  skiff::bench::Measure(argv[1], argv[2]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
