// A vector with room for one item for each axis. A new shape makes thousands of these while the
// device waits, so they stay off the heap.
#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>
#include <span>

#include "base/integer.h"
#include "ir/graph.h"

namespace skiff::gpu {

template <typename T>
class PerAxis {
 public:
  PerAxis() = default;
  PerAxis(std::initializer_list<T> items) {
    for (const T& item : items) push_back(item);
  }
  PerAxis(const std::vector<T>& items) {  // NOLINT(google-explicit-constructor)
    for (const T& item : items) push_back(item);
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const T* begin() const { return items_.data(); }
  const T* end() const { return begin() + size_; }
  T& operator[](size_t i) { return items_[i]; }
  const T& operator[](size_t i) const { return items_[i]; }
  T& back() { return items_[size_ - 1]; }
  const T& back() const { return items_[size_ - 1]; }

  void push_back(const T& item) {
    Check(size_ < items_.size(), "the GPU takes at most {} axes", ir::kMaxRank);
    items_[size_++] = item;
  }
  void Insert(size_t at, const T& item) {
    push_back(item);
    std::rotate(items_.begin() + at, items_.begin() + size_ - 1, items_.begin() + size_);
  }
  void Erase(size_t at) { std::shift_left(items_.begin() + at, items_.begin() + size_--, 1); }
  void PadTo(size_t size) {
    while (size_ < size) push_back({});
  }

  friend bool operator==(const PerAxis& a, const PerAxis& b) { return std::ranges::equal(a, b); }

 private:
  std::array<T, ir::kMaxRank> items_ = {};
  size_t size_ = 0;
};

// The extents or the strides of an array.
using Sizes = PerAxis<int64_t>;

}  // namespace skiff::gpu
