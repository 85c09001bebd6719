// Describes an output tensor in a few lines, for `skiff run`.
#pragma once

#include <string_view>

#include "skiff/tensor.h"

namespace skiff::cli {

// Prints an output's type, range and first values; and for rows of scores, the best of each.
void PrintSummary(std::string_view name, const Tensor& tensor, int top_k);

}  // namespace skiff::cli
