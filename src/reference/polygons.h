// The overlap of polygons, for the NMS of rotated boxes.
#pragma once

#include <span>

namespace skiff::reference {

// Returns the intersection over union of two polygons that do not cross themselves. Each lists x
// and y for its corners, in either direction. It is 0 if they share no area.
float PolygonIou(std::span<const float> a, std::span<const float> b);

}  // namespace skiff::reference
