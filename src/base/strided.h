// Walking several strided arrays of one shape together.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/integer.h"

namespace skiff {

// The strides with which a dense array of `shape` is read when it is broadcast: 0 along axes of 1.
inline Ints BroadcastStrides(const Ints& shape) {
  Ints strides = DenseStrides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  return strides;
}

// The loops over N arrays, with axes merged wherever all N allow, so that rows are long.
template <size_t N>
class StridedLoops {
 public:
  using Offsets = std::array<int64_t, N>;
  struct Axis {
    int64_t extent = 1;
    Offsets strides{};
  };

  StridedLoops() = default;
  StridedLoops(std::vector<Axis> outer, const Axis& row) : outer_(std::move(outer)), row_(row) {}
  StridedLoops(std::span<const int64_t> shape,
               const std::array<std::span<const int64_t>, N>& strides) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) continue;
      Axis next{shape[axis]};
      bool merges = true;
      for (size_t i = 0; i < N; ++i) {
        next.strides[i] = strides[i][axis];
        merges = merges && row_.strides[i] == next.strides[i] * next.extent;
      }
      if (merges)
        next.extent *= row_.extent;
      else if (row_.extent != 1)
        outer_.push_back(row_);
      row_ = next;
    }
  }

  const Axis& row() const { return row_; }
  const std::vector<Axis>& outer() const { return outer_; }
  int64_t row_count() const {
    int64_t count = 1;
    for (const Axis& axis : outer_) count *= axis.extent;
    return count;
  }

  // Calls visit(offsets) with the start of each row from `begin` to `end`.
  template <typename Visitor>
  void ForRows(int64_t begin, int64_t end, Visitor&& visit) const {
    if (row_.extent == 0) return;
    const Axis inner = outer_.empty() ? Axis{} : outer_.back();
    while (begin < end) {
      Offsets offsets{};
      int64_t rest = begin;
      for (auto axis = outer_.rbegin(); axis != outer_.rend(); ++axis) {
        for (size_t i = 0; i < N; ++i) offsets[i] += rest % axis->extent * axis->strides[i];
        rest /= axis->extent;
      }
      for (const int64_t stop = std::min(end, RoundUp(begin + 1, inner.extent)); begin < stop;
           ++begin) {
        visit(offsets);
        for (size_t i = 0; i < N; ++i) offsets[i] += inner.strides[i];
      }
    }
  }
  template <typename Visitor>
  void ForRows(Visitor&& visit) const {
    ForRows(0, row_count(), visit);
  }

 private:
  std::vector<Axis> outer_;
  Axis row_;
};

// Copies rows `begin` to `end` of `loops`, whose strides are the source's and then the target's.
void CopyRows(const StridedLoops<2>& loops, int64_t begin, int64_t end, size_t element_size,
              const void* source, void* target);

}  // namespace skiff
