// Reads and writes NumPy's .npy files. As in Paddle, bfloat16 is stored as uint16.
#pragma once

#include <filesystem>
#include <string_view>

#include "skiff/tensor.h"

namespace skiff::cli {

bool IsNpy(std::string_view bytes);
// Takes versions 1 to 3, in either byte order and either element order.
Tensor ParseNpy(std::string_view bytes);
void WriteNpy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace skiff::cli
