// Takes an even selection from a list.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace skiff {

// Returns at most `wanted` of the items, in their order.
template <typename T>
std::vector<T> EvenlySpaced(std::vector<T> items, size_t wanted) {
  if (items.size() <= wanted) return items;
  std::vector<T> chosen;
  chosen.reserve(wanted);
  for (size_t i = 0; i < wanted; ++i)
    chosen.push_back(std::move(items[(2 * i + 1) * items.size() / (2 * wanted)]));
  return chosen;
}

}  // namespace skiff
