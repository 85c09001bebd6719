// Reads a small input that is given as text, as in `--input scale_factor=1,1`.
#pragma once

#include <string_view>

#include "skiff/model.h"

namespace skiff::cli {

// Whether it has only what numbers and commas are written with.
bool LooksLikeNumbers(std::string_view text);
// The tensor has the declared type and shape. Its last unknown extent follows from the count of the
// numbers, and the other unknown ones are 1.
Tensor ParseNumbers(std::string_view text, const TensorInfo& input);

}  // namespace skiff::cli
