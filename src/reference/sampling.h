// Tells which input cells each output cell of a pool or a resize reads along one axis, and with
// what weights. These operators are all separable, and every back end takes their geometry from
// here.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/ops.h"

namespace skiff::reference {

struct Tap {
  int32_t index;
  float weight;  // Max pooling ignores the weight.
};

struct AxisTaps {
  std::vector<Tap> taps;
  std::vector<int32_t> starts = {0};  // Cell i has the taps from starts[i] to starts[i + 1].
  // For an average, this has the number by which each cell's sum is divided. Its weights are the
  // inverse.
  std::vector<float> divisors;

  std::span<const Tap> operator[](int64_t cell) const {
    return {taps.data() + starts[cell], taps.data() + starts[cell + 1]};
  }
  // The taps that were added since the last call are the next cell's. Throws past the limits.
  void EndCell();
};

// `axis` counts spatial axes, and `in` and `out` are its extents.
AxisTaps TapsOf(const ir::Pool& op, int axis, int64_t in, int64_t out, const ir::Bindings& bind);
AxisTaps TapsOf(const ir::AdaptivePool& op, int axis, int64_t in, int64_t out,
                const ir::Bindings& bind);
AxisTaps TapsOf(const ir::Resize& op, int axis, int64_t in, int64_t out, const ir::Bindings& bind);
// This one is for an image that is padded along its spatial axes only, with zeros or from itself.
AxisTaps TapsOf(const ir::Pad& op, int axis, int64_t in, int64_t out, const ir::Bindings& bind);

// How a cell combines its taps. An average's weights are 1/n, which round, so a kernel sums its
// taps and then divides by n: the average of equal integers is then exact.
enum class Blending { kWeightedSum, kAverage, kMaximum };

inline Blending BlendingOf(const ir::Pool& op) {
  return op.kind == ir::Pool::Kind::kMax ? Blending::kMaximum : Blending::kAverage;
}
inline Blending BlendingOf(const ir::AdaptivePool& op) {
  return op.max ? Blending::kMaximum : Blending::kAverage;
}
inline Blending BlendingOf(const ir::Resize&) { return Blending::kWeightedSum; }
inline Blending BlendingOf(const ir::Pad&) { return Blending::kWeightedSum; }

// Returns the input index that position i reads, or -1 for the constant. i counts from the start of
// the input, so it is negative in the leading padding.
int64_t PaddedIndex(ir::Pad::Mode mode, int64_t i, int64_t extent);

}  // namespace skiff::reference
