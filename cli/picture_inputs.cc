#include "picture_inputs.h"

#include <utility>

namespace skiff::cli {

std::vector<Tensor> PictureInputs(const Model& model, size_t input, std::string&& file,
                                  const ImageInputOptions& options) {
  const auto document = Document::FromMemory(std::move(file), {.max_pixels = int64_t{1} << 27});
  return ImageInputs(model, input, document.Page(0), options);
}

}  // namespace skiff::cli
