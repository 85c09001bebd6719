// The program behind `bench streams`. For 1, 2 and 4 threads, each with a CUDA session and so a
// stream of its own, it prints the count and the requests that they finish in a second.
#include <fmt/core.h>

#include <atomic>
#include <cstdio>
#include <latch>
#include <thread>

#include "inputs.h"
#include "timing.h"

namespace skiff::bench {
namespace {

double RequestsPerSecond(const Model& model, const std::vector<Tensor>& inputs, int threads) {
  constexpr auto kDuration = std::chrono::duration<double>(0.25);
  std::atomic<int> requests = 0;
  std::latch warm(threads);
  std::vector<std::jthread> callers(threads);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      Session session(model);
      for (int run = 0; run < 3; ++run) session.Run(inputs);
      warm.arrive_and_wait();
      for (const auto end = Clock::now() + kDuration; Clock::now() < end; ++requests)
        session.Run(inputs);
    });
  }
  callers.clear();
  return requests / kDuration.count();
}

}  // namespace
}  // namespace skiff::bench

int main(int argc, char** argv) try {
  using skiff::Precision;
  if (argc != 4) throw skiff::Error("usage: bench_streams MODEL INPUTS fp32|half");
  const Precision precision =
      std::string_view(argv[3]) == "half" ? Precision::kHalf : Precision::kFp32;
  const auto model =
      skiff::Model::Load(argv[1], {.device = skiff::Device::kCuda, .precision = precision});
  const std::vector<skiff::Tensor> inputs = skiff::cli::GatherInputs(model, {}, argv[2]);
  for (const int threads : {1, 2, 4})
    fmt::print("{} {}\n", threads, skiff::bench::RequestsPerSecond(model, inputs, threads));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
