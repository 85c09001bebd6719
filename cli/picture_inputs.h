// Makes a model's inputs from the file of a picture.
#pragma once

#include <string>
#include <vector>

#include "skiff/image_inputs.h"

namespace skiff::cli {

// Gives what ImageInputs does, for the file's first page.
std::vector<Tensor> PictureInputs(const Model& model, size_t input, std::string&& file,
                                  const ImageInputOptions& options);

}  // namespace skiff::cli
