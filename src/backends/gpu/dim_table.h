// The symbolic extents, strides and offsets of a partition. Few of them are distinct, so the table
// holds each once, and a new shape evaluates each once.
#pragma once

#include <map>
#include <vector>

#include "backends/gpu/per_axis.h"
#include "ir/dim.h"

namespace skiff::gpu {

class DimTable {
 public:
  // Returns the index of `dim` in dims(), and adds it if it is new.
  int Add(const ir::Dim& dim) {
    std::vector<int>& alike = by_typical_value_[dim.Typical()];
    const auto found = std::ranges::find_if(alike, [&](int index) { return dims_[index] == dim; });
    if (found != alike.end()) return *found;
    dims_.push_back(dim);
    return alike.emplace_back(static_cast<int>(dims_.size()) - 1);
  }

  PerAxis<int> Add(const ir::Shape& shape) {
    PerAxis<int> indices;
    for (const ir::Dim& dim : shape) indices.push_back(Add(dim));
    return indices;
  }

  const std::vector<ir::Dim>& dims() const { return dims_; }

 private:
  std::vector<ir::Dim> dims_;
  std::map<int64_t, std::vector<int>> by_typical_value_;
};

}  // namespace skiff::gpu
