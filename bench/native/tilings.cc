// The program behind `bench fit-tiling`. It times every tiling of a grid of layers, and prints a
// line for each: the layer's number, the tile, its terms in the cost model, and the microseconds
// that the model predicts and that were measured.
#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <random>
#include <vector>

#include "backends/cuda/operand.h"
#include "backends/cuda/tiling.h"
#include "backends/cuda/workspace.h"
#include "base/check.h"

namespace skiff::cuda {
namespace {

// Returns memory that holds ordinary numbers whether it is read as int8, halves or floats. Zeros
// would run faster than real data does.
DeviceMemory RandomMemory() {
  std::vector<uint16_t> halves(32 << 20);
  std::minstd_rand random(1);
  std::ranges::generate(halves, [&] { return 0x3400 | (random() & 0x83ff); });
  DeviceMemory memory = AllocateOnDevice(halves.size() * sizeof(uint16_t));
  CheckCuda(
      cudaMemcpy(memory.get(), halves.data(), halves.size() * sizeof(uint16_t), cudaMemcpyDefault),
      "filling memory");
  return memory;
}

class Timer {
 public:
  // Describes a square convolution of a square image, with a bias.
  GemmArgs Layer(DType dtype, int side, int window, int channels, int filters) const {
    const WindowAxis axis = {Divisor(window), Divisor(side), 1, 1, window / 2};
    GemmArgs args = {AsImage(Dense(in_.get(), dtype, {1, side, side, channels})),
                     axis,
                     axis,
                     Divisor(channels),
                     side * side,
                     weights_.get(),
                     {1, filters, window * window * channels, dtype}};
    args.epilogue.bias = static_cast<const float*>(weights_.get());
    args.epilogue.out = *AsMatrix(Dense(out_.get(), dtype, {args.rows, filters}), 1);
    if (dtype != DType::kInt8) return args;
    args.epilogue.scale = args.epilogue.bias;
    args.epilogue.out.type.scale = 1;
    args.epilogue.has_tail = true;
    return args;
  }

  const Queue& queue() const { return workspace_.queue(); }

  double Microseconds(const GemmArgs& args, const Tiling& tiling) {
    constexpr int kRepeats = 20;
    const Graph graph = Record(queue(), [&](const Queue& recording) {
      for (int repeat = 0; repeat < kRepeats; ++repeat) Launch(recording, args, tiling);
    });
    Replay(queue(), graph);
    workspace_.StartTimer();
    Replay(queue(), graph);
    workspace_.StopTimer();
    return workspace_.Wait() * 1e6 / kRepeats;
  }

 private:
  Workspace workspace_{0, nullptr};
  DeviceMemory in_ = RandomMemory();
  DeviceMemory weights_ = RandomMemory();
  DeviceMemory out_ = RandomMemory();
};

void TimeLayer(Timer& timer, const GemmArgs& args, int number) {
  for (const bool uses_tma : {false, true}) {
    if (uses_tma && !CanUseTma(timer.queue(), args)) continue;
    ForEachTiling(timer.queue(), args, uses_tma, [&](const Tiling& tiling, const TilingCost& cost) {
      fmt::print("{} {} {:d} {} {} {} {} {} {} {}\n", number, 8 * args.shape.element_bytes(),
                 uses_tma, tiling.rows, tiling.columns, tiling.splits, cost.chunks, cost.waves,
                 cost.microseconds, timer.Microseconds(args, tiling));
    });
  }
}

void TimeAll() {
  CheckDevice(0);
  const DeviceGuard guard(0);
  LoadKernels(0);
  Timer timer;
  int number = 0;
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kInt8}) {
    for (const int side : {7, 14, 28, 56, 112}) {
      for (const int filters : {64, 128, 256, 1024}) {
        for (const int channels : {64, 256, 1024}) {
          TimeLayer(timer, timer.Layer(dtype, side, 1, channels, filters), number++);
          if (channels < 1024)
            TimeLayer(timer, timer.Layer(dtype, side, 3, channels, filters), number++);
        }
      }
    }
  }
}

}  // namespace
}  // namespace skiff::cuda

int main() try { skiff::cuda::TimeAll(); } catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
