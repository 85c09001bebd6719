// The list of GEMM formats, and what their descriptions share.
#include "backends/cpu/gemm/format.h"

#include <algorithm>
#include <array>

#include "backends/cpu/host.h"

namespace skiff::cpu {

std::span<const GemmFormat* const> GemmFormats() {
  static const std::array formats = {&NarrowInt8Format(), &Int8Format(),    &GroupedFormat(),
                                     &AmxFormat(),        &HalfAmxFormat(), &Int16Format(),
                                     &NarrowFormat(),     &PairedFormat(),  &PlainFormat()};
  return formats;
}

const GemmFormat& ChooseFormat(const GemmProblem& problem) {
  return **std::ranges::find_if(GemmFormats(), [&](const GemmFormat* format) {
    return format->is_int8 == problem.is_int8 && (problem.may_be_inexact || !format->IsInexact()) &&
           format->suits(problem);
  });
}

// The divisor and the bounds are estimates.
int64_t DeepestBlockWords() {
  constexpr int64_t kCacheBytesPerWord = 2048;
  return std::clamp<int64_t>(ThisHost().cache_bytes / kCacheBytesPerWord, 256, 1024);
}

bool FitsNarrow(int64_t columns) { return columns <= Kernels().lanes * 3 / 2; }

}  // namespace skiff::cpu
