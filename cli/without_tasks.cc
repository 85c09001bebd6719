// Refuses whatever needs the task library, in a build that lacks it.
#include "console.h"
#include "page_commands.h"
#include "picture_inputs.h"

namespace skiff::cli {
namespace {

[[noreturn]] void RefusePictures() {
  Refuse("this build cannot read pictures, since it was made with SKIFF_TASKS=OFF");
}

}  // namespace

std::vector<Tensor> PictureInputs(const Model&, size_t, std::string&&, const ImageInputOptions&) {
  RefusePictures();
}

std::vector<Sample> SamplesOfPictures(const std::filesystem::path&, const std::filesystem::path&,
                                      const PictureOptions&) {
  RefusePictures();
}

std::optional<Agreement> AnswersOnPictures(const std::filesystem::path&,
                                           const std::filesystem::path&,
                                           const std::filesystem::path&, const PictureOptions&) {
  RefusePictures();
}

bool ReadPages(const OcrArguments&) { RefusePictures(); }

bool Predict(const PredictArguments&) { RefusePictures(); }

}  // namespace skiff::cli
