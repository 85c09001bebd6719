// The rule for the indices of Gather and Scatter, which every back end shares: a negative index
// counts from the end, and one that is out of range is an error.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/check.h"

namespace skiff::reference {

inline bool IsValidIndex(int64_t index, int64_t extent) {
  return index >= -extent && index < extent;
}

inline int64_t WrapIndex(int64_t index, int64_t extent) {
  return index < 0 ? index + extent : index;
}

// `origin` names the operator. It is empty where a caller will add that to the error.
[[noreturn]] inline void FailIndex(std::string_view origin, int64_t index, int64_t extent) {
  Fail("{}{}the index {} is out of range for an extent of {}", origin, origin.empty() ? "" : ": ",
       index, extent);
}

inline int64_t CheckedIndex(int64_t index, int64_t extent) {
  if (!IsValidIndex(index, extent)) FailIndex({}, index, extent);
  return WrapIndex(index, extent);
}

}  // namespace skiff::reference
