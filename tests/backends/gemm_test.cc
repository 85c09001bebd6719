// Holds each GEMM format that this CPU has against a sum in float64.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "backends/cpu/gemm/packed_matrix.h"

namespace skiff::cpu {
namespace {

void ExpectRightProduct(const GemmFormat& format, int64_t rows, int64_t depth, int64_t columns) {
  std::mt19937 random(1);
  const auto integers = [&](int64_t count) {
    std::vector<float> values(count);
    std::ranges::generate(values, [&] { return std::uniform_int_distribution(-127, 127)(random); });
    return values;
  };
  const std::vector<float> a = integers(rows * depth);
  const std::vector<float> b = integers(depth * columns);
  PackedMatrix matrix(depth, columns, format);
  Tensor memory(DType::kFloat32, {matrix.size()});
  std::fill_n(memory.data<float>(), memory.size(), 0);
  matrix.Pack({b.data(), columns, 1}, memory.data<float>());

  Tensor scratch(DType::kFloat32, {matrix.PrepareSize(rows)});
  std::vector<float> out(rows * columns, NAN);
  for (int64_t block = 0; block < matrix.blocks(); ++block) {
    const LeftBlock left = matrix.Prepare(a.data() + matrix.Block(block).begin, depth, rows, block,
                                          scratch.data<float>());
    for (int64_t panel = 0; panel < matrix.panels(); ++panel) {
      matrix.Multiply(left, block, panel,
                      {.rows = rows,
                       .accumulate = block > 0,
                       .out = {out.data() + matrix.Panel(panel).begin, columns}});
    }
  }
  // These integers are exact in bf16.
  const bool has_16_bits = &format == &Int16Format() || &format == &TwoDigitFormat();
  const double bound = has_16_bits ? 5e-4 : format.IsScaled() ? 1e-6 : 0;
  for (int64_t i = 0; i < rows * columns; ++i) {
    double sum = 0;
    double magnitudes = 0;
    for (int64_t k = 0; k < depth; ++k) {
      const double term = double{a[i / columns * depth + k]} * b[k * columns + i % columns];
      sum += term;
      magnitudes += std::abs(term);
    }
    ASSERT_NEAR(out[i], sum, bound * magnitudes)
        << rows << " x " << depth << " x " << columns << format.suffix << ", output " << i;
  }
}

// A one-hot row is multiplied plainly, so it shows the weights that a format unpacks.
void ExpectWeightsBack(int64_t side) {
  std::mt19937 random(1);
  std::vector<float> a(side * side);
  std::vector<float> b(side * side);
  for (int64_t i = 0; i < side; ++i) a[i * side + i] = 1;
  for (float& weight : b) {
    weight = std::ldexp(std::normal_distribution<float>()(random),
                        random() % 20 == 0 ? -static_cast<int>(random() % 40) : 0);
  }
  for (const GemmFormat* format :
       {&PlainFormat(), &PairedFormat(), &ThreeDigitFormat(), &TwoDigitFormat()}) {
    if (format->microkernel == nullptr) continue;
    PackedMatrix matrix(side, side, *format);
    Tensor memory(DType::kFloat32, {matrix.size() + matrix.PrepareSize(side)});
    std::fill_n(memory.data<float>(), memory.size(), 0);
    matrix.Pack({b.data(), side, 1}, memory.data<float>());
    std::vector<float> out(side * side);
    matrix.Multiply(a.data(), side, side, out.data(), side, memory.data<float>() + matrix.size());
    const float bound = format == &TwoDigitFormat() ? 0x1p-11F : 0;
    for (size_t i = 0; i < b.size(); ++i)
      ASSERT_NEAR(out[i], b[i], bound * std::abs(b[i])) << format->suffix << ", weight " << i;
  }
}

class Gemm : public ::testing::TestWithParam<int64_t> {};

TEST_P(Gemm, IsRightInEachFormat) {
  int count = 0;
  for (const GemmFormat* format : GemmFormats()) {
    for (const int64_t depth : {10, 64, 97, 1130}) {
      for (const int64_t columns : {2, 11, 33, 100}) {
        const auto suits = [&](Precision precision) {
          return format->suits({.depth = depth,
                                .columns = columns,
                                .precision = precision,
                                .is_grouped = columns == 2 && depth % 2 == 0});
        };
        if (format->microkernel == nullptr ||
            !(suits(Precision::kFp32) || suits(Precision::kHalf) || suits(Precision::kBf16)))
          continue;
        ExpectRightProduct(*format, GetParam(), depth, columns);
        ++count;
      }
    }
  }
  EXPECT_GE(count, 16);
  ExpectWeightsBack(127 + GetParam());
}

// The parameter is the number of rows.
INSTANTIATE_TEST_SUITE_P(Cpu, Gemm, ::testing::Values(1, 17, 47));

}  // namespace
}  // namespace skiff::cpu
