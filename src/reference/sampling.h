// Which input cells each output cell of a pool or a resize reads along one axis, and with what
// weights. All of them are separable, and every back end takes its geometry from here.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/ops.h"

namespace skiff::reference {

struct Tap {
  int32_t index;
  float weight;  // A maximum ignores it.
};

struct AxisTaps {
  std::vector<Tap> taps;
  std::vector<int32_t> starts = {0};  // Cell i has the taps from starts[i] to starts[i + 1].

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
// Of an image that is padded with zeros, or from itself, along its spatial axes only.
AxisTaps TapsOf(const ir::Pad& op, int axis, int64_t in, int64_t out, const ir::Bindings& bind);

// The input index that index i, counted from the start of the input, reads; -1 for the constant.
int64_t PaddedIndex(ir::Pad::Mode mode, int64_t i, int64_t extent);

}  // namespace skiff::reference
