// The inputs in which a detector is told the picture's size and scale.
#pragma once

#include "preprocess/canvas.h"
#include "skiff/image.h"
#include "skiff/model.h"

namespace skiff::tasks {

// Returns `im_shape`, `scale_factor`, `im_size` or `im_info` for a batch of one. For any other
// input, the tensor is not defined.
Tensor SizeInput(const TensorInfo& input, const Image& picture, const Canvas& canvas);

}  // namespace skiff::tasks
