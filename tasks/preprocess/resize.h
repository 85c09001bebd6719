// Resizes on the host, with the filters that Sampling lacks: OpenCV's area and Lanczos filters, and
// all of Pillow's.
#pragma once

#include "preprocess/canvas.h"
#include "skiff/image.h"

namespace skiff::tasks {

// Returns the part of the canvas that shows the picture.
Image ResizeOnHost(const Image& picture, const Canvas& canvas, Filter filter);

}  // namespace skiff::tasks
