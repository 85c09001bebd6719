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

bool ReadPages(const OcrArguments&) { RefusePictures(); }

bool Predict(const PredictArguments&) { RefusePictures(); }

}  // namespace skiff::cli
