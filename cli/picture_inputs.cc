#include "picture_inputs.h"

#include <utility>

namespace skiff::cli {

std::vector<Tensor> PictureInputs(const Model& model, size_t input, std::string&& file,
                                  const ImageInputOptions& options) {
  const auto document = Document::FromMemory(std::move(file), {.max_pixels = int64_t{1} << 27});
  return ImageInputs(model, input, document.Page(0), options);
}

std::vector<Sample> SamplesOfPictures(const std::filesystem::path& model,
                                      const std::filesystem::path& folder,
                                      const PictureOptions& options) {
  return PictureSamples(model, {folder}, options);
}

std::optional<Agreement> AnswersOnPictures(const std::filesystem::path& model,
                                           const std::filesystem::path& other,
                                           const std::filesystem::path& folder,
                                           const PictureOptions& options) {
  return CompareAnswers(model, other, {folder}, options);
}

}  // namespace skiff::cli
