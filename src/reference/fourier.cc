// The reference kernel for Fourier transforms, which are computed in double.
#include <algorithm>
#include <bit>
#include <complex>
#include <numbers>
#include <unsupported/Eigen/FFT>
#include <vector>

#include "base/dtype.h"
#include "base/limits.h"
#include "reference/kernels.h"

namespace skiff::reference {
namespace {

using Complex = std::complex<double>;
using Line = std::vector<Complex>;

bool HasOnlySmallFactors(int64_t size) {
  constexpr int64_t kLargestFactor = 31;
  for (int64_t factor = 2; factor <= kLargestFactor; ++factor) {
    while (size % factor == 0) size /= factor;
  }
  return size == 1;
}

// The forward transform of one size. Eigen's is quadratic in the size's largest prime factor, so
// such a size becomes a convolution of a power of two, by Bluestein's algorithm.
class Transform {
 public:
  explicit Transform(int64_t size) {
    // The padded lines and their twiddle factors are the largest that it holds.
    constexpr int64_t kMaxSize = int64_t{1} << 28;
    constexpr int64_t kLinesHeld = 24;
    Check(size <= kMaxSize, "a transform has {} points; the limit is {}", size, kMaxSize);
    CheckRoomFor(size * kLinesHeld * int64_t{sizeof(Complex)});
    if (HasOnlySmallFactors(size)) return;
    filter_.resize(std::bit_ceil(static_cast<size_t>(2 * size - 1)));
    for (int64_t i = 0; i < size; ++i) {
      const auto half_turns = static_cast<double>(i * i % (2 * size)) / static_cast<double>(size);
      chirp_.push_back(std::polar(1.0, -std::numbers::pi * half_turns));
      filter_[i] = filter_[(filter_.size() - i) % filter_.size()] =
          std::conj(chirp_[i]) / static_cast<double>(filter_.size());
    }
    Plain(filter_);
  }

  void operator()(Line& line) {
    if (chirp_.empty()) return Plain(line);
    std::ranges::transform(line, chirp_, line.begin(), std::multiplies<>());
    line.resize(filter_.size());
    Plain(line);
    // The inverse transform is the forward one between two conjugations.
    for (size_t i = 0; i < line.size(); ++i) line[i] = std::conj(line[i] * filter_[i]);
    Plain(line);
    line.resize(chirp_.size());
    for (size_t i = 0; i < line.size(); ++i) line[i] = std::conj(line[i]) * chirp_[i];
  }

 private:
  void Plain(Line& line) {
    if (line.size() == 1) return;
    scratch_.resize(line.size());
    fft_.fwd(scratch_.data(), line.data(), std::ssize(line));
    line.swap(scratch_);
  }

  Eigen::FFT<double> fft_;
  Line chirp_;
  Line filter_;
  Line scratch_;
};

template <typename T>
void TransformLines(ir::Fourier::Kind kind, int64_t size, const Call& call) {
  using enum ir::Fourier::Kind;
  const int64_t points = kind == kForward ? size : size / 2 + 1;
  const T* in = call.in[0].data<T>();
  T* out = call.out[0].data<T>();
  Transform transform(size);
  Line line(size);
  for (const T* end = out + call.out[0].size(); out < end;) {
    CheckDeadline();
    if (kind == kFromReal) {
      for (Complex& point : line) point = *in++;
    } else {
      for (int64_t i = 0; i < points; ++i, in += 2) line[i] = {in[0], in[1]};
    }
    if (kind == kToReal) {
      // This spells out the conjugate of the whole spectrum, whose transform is the signal.
      for (int64_t i = points; i < size; ++i) line[i] = line[size - i];
      for (int64_t i = 0; i < points; ++i)
        line[i] = i == 0 || 2 * i == size ? line[i].real() : std::conj(line[i]);
    }
    transform(line);
    for (int64_t i = 0; i < (kind == kToReal ? size : points); ++i) {
      *out++ = static_cast<T>(line[i].real());
      // These points of a real signal are real, and rounding must not decide their phase.
      const bool is_real = kind == kFromReal && (i == 0 || 2 * i == size);
      if (kind != kToReal) *out++ = is_real ? 0 : static_cast<T>(line[i].imag());
    }
  }
}

}  // namespace

void Run(const ir::Fourier& op, const Call& call) {
  VisitFloat(call.in[0].dtype(),
             [&]<typename T>(T) { TransformLines<T>(op.kind, call.bind(op.size), call); });
}

}  // namespace skiff::reference
