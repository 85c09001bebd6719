#include "ir/axis_groups.h"

#include <algorithm>
#include <optional>

namespace skiff::ir {
namespace {

// Takes the shortest group off the front of `rest`.
std::optional<AxisGroup> TakeGroup(AxisGroup& rest, const Shape& from, const Shape& to) {
  Dim from_size = 1;
  for (auto from_end = rest.from.begin(); from_end != rest.from.end();) {
    from_size = from_size * from[*from_end++];
    Dim to_size = 1;
    for (auto to_end = rest.to.begin(); to_end != rest.to.end();) {
      to_size = to_size * to[*to_end++];
      if (from_size != to_size) continue;
      AxisGroup group{{rest.from.begin(), from_end}, {rest.to.begin(), to_end}};
      rest.from.erase(rest.from.begin(), from_end);
      rest.to.erase(rest.to.begin(), to_end);
      return group;
    }
  }
  return {};
}

AxisGroup Reversed(const AxisGroup& group) {
  return {{group.from.rbegin(), group.from.rend()}, {group.to.rbegin(), group.to.rend()}};
}

}  // namespace

Axes NonUnitAxes(const Shape& shape) {
  Axes axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

std::vector<AxisGroup> GroupAxes(const Shape& from, const Shape& to) {
  AxisGroup rest{NonUnitAxes(from), NonUnitAxes(to)};
  std::vector<AxisGroup> groups;
  while (const auto group = TakeGroup(rest, from, to)) groups.push_back(*group);
  // What cannot be proved equal lies between the groups found from the front and from the back.
  const int64_t middle = std::ssize(groups);
  rest = Reversed(rest);
  while (const auto group = TakeGroup(rest, from, to))
    groups.insert(groups.begin() + middle, Reversed(*group));
  if (!rest.from.empty() || !rest.to.empty())
    groups.insert(groups.begin() + middle, Reversed(rest));
  return groups;
}

}  // namespace skiff::ir
