#include "ocr/orientation.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ocr/geometry.h"

namespace skiff::tasks {
namespace {

// This is PaddleOCR's pre-processing for a page's classifier.
constexpr const char* kPageDefaults = R"(
PreProcess:
  transform_ops:
  - ResizeImage: {resize_short: 256}
  - CropImage: {size: 224}
  - NormalizeImage: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225], scale: 1/255}
  - ToCHWImage:
)";

// The classifier of PP-OCRv2 to v4 has these steps, and is trusted only when it is this sure.
constexpr const char* kOldSteps =
    "[DecodeImage: {img_mode: BGR}, ClsResizeImg: {image_shape: [3, 48, 192]}]";
constexpr float kOldThreshold = 0.9F;

bool IsFromPaddleClas(const LoadedModel& loaded) {
  return loaded.config && !loaded.config["PostProcess"]["name"];
}

Preprocessing PreprocessingOf(const LoadedModel& loaded, Orientation::Subject subject) {
  if (loaded.model.outputs()[0].shape.size() != 2) loaded.Refuse("it is not a classifier");
  if (IsFromPaddleClas(loaded)) return Preprocessing(loaded.config);
  if (subject == Orientation::Subject::kPage) {
    if (loaded.config) loaded.Refuse("its settings are for another task");
    return Preprocessing(Setting(YAML::Load(kPageDefaults), "PaddleOCR's defaults:"));
  }
  loaded.ExpectPostProcess("ClsPostProcess");
  return Preprocessing(loaded.RecipeOf(loaded.Steps(kOldSteps)));
}

}  // namespace

Orientation::Orientation(const LoadedModel& loaded, Subject subject, std::shared_ptr<Slots> slots)
    : classes_(subject == Subject::kLine ? 2 : 4),
      has_threshold_(subject == Subject::kLine && !IsFromPaddleClas(loaded)),
      preprocessing_(PreprocessingOf(loaded, subject)),
      model_(loaded.model, 0, preprocessing_.sampling(), std::move(slots),
             PolicyForLines(loaded.model)) {
  const Placement placement = preprocessing_.Place(256, 256);
  if (const int64_t found = CountClasses(model_, placement.width, placement.height);
      found != classes_)
    loaded.Refuse(fmt::format("it has {} classes, not {}", found, classes_));
}

std::vector<int> Orientation::Find(const Call& call, const Tensor& picture,
                                   std::span<const Quad> boxes) const {
  std::vector<ImageRequest> requests(boxes.size());
  std::vector<int> quarters(boxes.size());
  for (size_t i = 0; i < boxes.size(); ++i) {
    const int width = static_cast<int>(std::lround(WidthOf(boxes[i])));
    const int height = static_cast<int>(std::lround(HeightOf(boxes[i])));
    const Placement placement = preprocessing_.Place(width, height);
    ImageRequest& request = requests[i];
    request.region = placement.region;
    request.region.picture = picture;
    request.region.to_picture =
        Compose(MapOnto(boxes[i], width, height), placement.region.to_picture);
    request.width = placement.width;
    request.height = placement.height;
    request.take = [this, &turn = quarters[i]](const std::vector<Tensor>& outputs, int index,
                                               int count) {
      Check(outputs[0].size() == count,
            "the orientation model does not give a class for each image");
      if (has_threshold_ && outputs[0].data<float>()[index] <= kOldThreshold) return;
      turn = static_cast<int>(outputs[1].data<int64_t>()[index]) * 4 / classes_;
    };
  }
  model_.Run(call, requests);
  return quarters;
}

}  // namespace skiff::tasks
