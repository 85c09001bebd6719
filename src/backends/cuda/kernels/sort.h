// The arguments and launchers of the kernels that sort: top-k, and scatters.
#pragma once

#include "backends/cuda/kernels/kernels.h"

namespace skiff::cuda {

// An element's place in the order, above its index in the line. No two of a line are equal, so any
// way of sorting them is stable.
using SortKey = unsigned __int128;

// A sort passes its keys back and forth between two arrays in scratch memory.
struct SortBuffers {
  SortKey* keys = nullptr;
  SortKey* spare = nullptr;
};

// As in ReductionArgs, `space` has a point for each line, and the arrays' strides lead to its
// start.
struct TopKArgs {
  Space space;
  Array in;
  Array values;
  Array indices;
  int in_stride = 0;
  int values_stride = 0;
  int indices_stride = 0;
  int extent = 0;
  int k = 0;
  bool largest = true;
  SortBuffers buffers;  // Each has room for sorted_count() keys of every line.

  // A short line is sorted whole. From a longer one, a block first selects the best k.
  constexpr int sorted_count() const { return extent <= 1024 || extent / 2 <= k ? extent : k; }
};
void Launch(const Queue& queue, const TopKArgs& args);

// Combines updates into `out`, which already holds the input. `space` has the updates' shape.
struct ScatterArgs {
  enum class Combine { kAssign, kAdd, kMul, kMax, kMin };
  Combine combine = Combine::kAssign;
  Space space;
  Array updates;
  Array out;       // Its stride along the axis is 0 here, and is `stride` instead.
  Array position;  // It has no data. An element's offset in it is its position along the axis.
  Array indices;   // It has one axis, of `count` elements.
  int count = 0;
  int extent = 0;
  int stride = 0;
  int updates_stride = 0;
  SortBuffers buffers;  // Each has room for `count` keys.
  FaultSink sink;
};
void Launch(const Queue& queue, const ScatterArgs& args);

}  // namespace skiff::cuda
