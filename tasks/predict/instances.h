// Reads the mask of one object from a detector's masks, which are [objects, height, width].
#pragma once

#include "predict/decoder.h"

namespace skiff::tasks {

bool CanHoldMasks(const TensorInfo& output);

// Returns the part of a mask that a box covers, as Box::mask describes it. The box is within the
// picture.
Tensor MaskInBox(const Outputs& given, const Tensor& masks, int64_t object, const Box& box);
// Returns the least box around a mask. It has no area if the mask is empty.
Box BoxAroundMask(const Outputs& given, const Tensor& masks, int64_t object);

}  // namespace skiff::tasks
