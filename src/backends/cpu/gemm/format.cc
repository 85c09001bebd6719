// The list of GEMM formats, and what their descriptions share.
#include "backends/cpu/gemm/format.h"

#include <algorithm>
#include <array>

#include "backends/cpu/gemm/packed_matrix.h"
#include "backends/cpu/host.h"

namespace skiff::cpu {

namespace {

const GemmFormat& FirstThatSuits(std::span<const GemmFormat* const> formats,
                                 const GemmProblem& problem) {
  return **std::ranges::find_if(formats, [&](const GemmFormat* format) {
    return (problem.may_be_inexact || !format->is_inexact) &&
           (!problem.is_packed_in_run || format->is_bf16 || format == &PlainFormat()) &&
           format->suits(problem);
  });
}

}  // namespace

std::span<const GemmFormat* const> GemmFormats() {
  static const std::array formats = {&GroupedFormat(),    &TiledBf16Format(), &TwoDigitFormat(),
                                     &ThreeDigitFormat(), &Bf16Format(),      &Int16Format(),
                                     &NarrowFormat(),     &PairedFormat(),    &PlainFormat()};
  return formats;
}

const GemmFormat& ChooseFormat(const GemmProblem& problem) {
  return FirstThatSuits(GemmFormats(), problem);
}

bool IsCheapest(const GemmFormat& format, const GemmProblem& problem) {
  if (format.microkernel == nullptr || problem.depth == 0) return false;
  const auto cycles = [&](const GemmFormat& each) {
    constexpr int64_t kManyRows = 1 << 12;
    return PackedMatrix(problem.depth, problem.columns, each)
        .Cycles(std::clamp<int64_t>(problem.rows, 1, kManyRows));
  };
  const std::span later(std::ranges::find(GemmFormats(), &format) + 1, GemmFormats().end());
  return cycles(format) < cycles(FirstThatSuits(later, problem));
}

int64_t TilePitch(int64_t words) {
  return (CeilDiv(words, kernels::kMaxLanes) | 1) * kernels::kMaxLanes;
}

// The divisor and the bounds are estimates.
int64_t DeepestBlockWords() {
  constexpr int64_t kCacheBytesPerWord = 2048;
  return std::clamp<int64_t>(ThisHost().cache_bytes / kCacheBytesPerWord, 256, 1024);
}

bool FitsNarrow(int64_t columns) { return columns <= Kernels().lanes * 3 / 2; }

}  // namespace skiff::cpu
