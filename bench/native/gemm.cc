// The program behind `bench gemm`. For one shape, it prints the GFLOP/s of each GEMM format that
// this CPU has, on one core. That includes preparing the left operand, a bias and a ReLU.
#include <fmt/core.h>

#include <cmath>
#include <cstdio>
#include <random>
#include <string>

#include "backends/cpu/gemm/packed_matrix.h"
#include "timing.h"

namespace skiff::bench {
namespace {

Tensor Random(int64_t count) {
  Tensor tensor(DType::kFloat32, {count});
  std::mt19937 random(1);
  std::generate_n(tensor.data<float>(), count,
                  [&] { return std::normal_distribution<float>()(random); });
  return tensor;
}

double Gflops(const cpu::GemmFormat& format, int64_t rows, int64_t depth, int64_t columns) {
  const Tensor left = Random(rows * depth);
  const Tensor right = Random(depth * columns);
  const Tensor bias = Random(columns + cpu::kernels::kMaxLanes);
  Tensor out = Random(rows * columns);
  cpu::PackedMatrix matrix(depth, columns, format);
  Tensor memory(DType::kFloat32, {matrix.size()});
  Tensor scratch(DType::kFloat32, {matrix.PrepareSize(rows)});
  std::fill_n(memory.data<float>(), memory.size(), 0);
  matrix.Pack({right.data<float>(), columns, 1}, memory.data<float>());

  const cpu::kernels::RegisterEpilogue relu{
      .activation = cpu::kernels::RegisterEpilogue::Activation::kClamp, .beta = INFINITY};
  const auto multiply = [&](int64_t block) {
    const cpu::LeftBlock prepared = matrix.Prepare(left.data<float>() + matrix.Block(block).begin,
                                                   depth, rows, block, scratch.data<float>());
    for (int64_t panel = 0; panel < matrix.panels(); ++panel) {
      const int64_t column = matrix.Panel(panel).begin;
      cpu::kernels::GemmArgs args{.rows = rows,
                                  .bias = block == 0 ? bias.data<float>() + column : nullptr,
                                  .accumulate = block > 0,
                                  .out = {out.data<float>() + column, columns}};
      if (block + 1 == matrix.blocks()) args.out.epilogue = relu;
      matrix.Multiply(prepared, block, panel, args);
    }
  };
  std::vector<double> seconds;
  for (const auto end = Clock::now() + std::chrono::milliseconds(10);
       seconds.size() < 5 || Clock::now() < end;) {
    const auto start = Clock::now();
    for (int64_t block = 0; block < matrix.blocks(); ++block) multiply(block);
    seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  return 2e-9 * rows * depth * columns / Median(seconds);
}

void Measure(int64_t rows, int64_t depth, int64_t columns) {
  for (const cpu::GemmFormat* format : cpu::GemmFormats()) {
    const bool is_narrow = format->column_lanes > 1;
    if (format->microkernel == nullptr || (is_narrow && !format->suits({depth, columns}))) continue;
    fmt::print("{:.1f}{}\n", Gflops(*format, rows, depth, columns),
               format->suffix.empty() ? " plain" : format->suffix);
  }
}

}  // namespace
}  // namespace skiff::bench

int main(int argc, char** argv) try {
  if (argc != 4) throw skiff::Error("usage: bench_gemm ROWS DEPTH COLUMNS");
  const int rows = std::stoi(argv[1]);
  const int depth = std::stoi(argv[2]);
  const int columns = std::stoi(argv[3]);
  if (std::min({rows, depth, columns}) < 1) throw skiff::Error("each extent must be positive");
  skiff::bench::Measure(rows, depth, columns);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
