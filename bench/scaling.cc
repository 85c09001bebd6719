// How one session scales with its threads, and how a pool of one-thread sessions scales with its
// size.
//
//   skiff_scaling MODEL 1x3x224x224 [SHAPE of the next input...]
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <random>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "skiff/skiff.h"

namespace {

using Clock = std::chrono::steady_clock;
using Inputs = std::vector<skiff::Tensor>;
constexpr auto kDuration = std::chrono::milliseconds(400);

// Floats are noise; integers are zeros, which are valid as indices.
skiff::Tensor MakeInput(skiff::DType dtype, const std::string& spelling) {
  std::vector<int64_t> shape;
  std::istringstream extents(spelling);
  for (std::string extent; std::getline(extents, extent, 'x');) shape.push_back(std::stoll(extent));
  skiff::Tensor tensor(dtype, shape);
  std::memset(tensor.raw(), 0, tensor.bytes());
  if (dtype == skiff::DType::kFloat32) {
    std::generate_n(tensor.data<float>(), tensor.size(), [random = std::minstd_rand()]() mutable {
      return std::normal_distribution<float>()(random);
    });
  }
  return tensor;
}

double MedianMilliseconds(const skiff::Model& model, const Inputs& inputs) {
  skiff::Session session(model);
  session.Run(inputs);
  std::vector<double> times;
  for (const auto end = Clock::now() + kDuration; Clock::now() < end;) {
    const auto start = Clock::now();
    session.Run(inputs);
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

double RequestsPerSecond(const skiff::Model& model, const Inputs& inputs, int sessions) {
  std::atomic<double> rate = 0;
  std::vector<std::jthread> callers(sessions);
  for (std::jthread& caller : callers)
    caller = std::jthread([&] { rate += 1e3 / MedianMilliseconds(model, inputs); });
  callers.clear();
  return rate;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) throw skiff::Error("usage: skiff_scaling MODEL SHAPE...");
  const skiff::Model single = skiff::Model::Load(argv[1], {.threads = 1});
  Inputs inputs;
  for (int i = 2; i < argc; ++i)
    inputs.push_back(MakeInput(single.inputs().at(i - 2).dtype, argv[i]));
  std::printf("cores  ms on that many threads  requests a second from that many sessions\n");
  for (int cores = 1; cores <= skiff::AvailableThreads(); cores *= 2) {
    const double ms = MedianMilliseconds(skiff::Model::Load(argv[1], {.threads = cores}), inputs);
    std::printf("%5d  %8.2f  %8.1f\n", cores, ms, RequestsPerSecond(single, inputs, cores));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
