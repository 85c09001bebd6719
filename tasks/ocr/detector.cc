#include "ocr/detector.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ocr/geometry.h"

namespace skiff::tasks {
namespace {

// A detection takes the most memory of any stage, so it gets several cores and few run at once.
constexpr int kThreads = 4;
// A device takes pages of one size together, up to this many pixels.
constexpr int64_t kBatchPixels = 4 << 20;

BoxSettings BoxSettingsOf(const LoadedModel& loaded) {
  const Setting file = loaded.config["PostProcess"];
  const auto read = [&](const char* key, float& value) {
    value = static_cast<float>(file[key].NumberOr(value));
  };
  BoxSettings boxes;
  read("thresh", boxes.pixel_threshold);
  read("box_thresh", boxes.box_threshold);
  read("unclip_ratio", boxes.unclip_ratio);
  boxes.dilate = file["use_dilation"].FlagOr(false);
  boxes.score_blob = file["score_mode"].TextOr("fast") == "slow";
  if (file["box_type"].TextOr("quad") != "quad")
    loaded.Refuse("it is for curved text (box_type), which Skiff does not read");
  return boxes;
}

DetectorSettings SettingsOf(const LoadedModel& loaded, const OcrOptions& options) {
  const TensorInfo& output = loaded.model.outputs()[0];
  if (output.dtype != DType::kFloat32 || output.shape.size() != 4 || output.shape[1] > 1)
    loaded.Refuse("its output is not a map of probabilities");
  loaded.ExpectPostProcess("DBPostProcess");
  const std::vector<Step> steps =
      loaded.Steps("[DecodeImage: {img_mode: BGR}, DetResizeForTest: {}, NormalizeImage: {}]");
  DetectorSettings settings = {loaded.RecipeOf(steps).Arithmetic(), BoxSettingsOf(loaded)};
  settings.size = ReadDetectorSize(steps[1].settings, settings.size);
  settings.may_look_closer = !settings.size.fixed;
  settings.Tune({.max_side = options.max_side,
                 .pixel_threshold = options.pixel_threshold,
                 .box_threshold = options.box_threshold,
                 .unclip_ratio = options.unclip_ratio});
  return settings;
}

// Whether lines were so thin in the detector's image that it is likely to have missed some.
bool IsIllegible(std::vector<Quad> boxes, float scale) {
  constexpr float kLeastThickness = 16;
  if (boxes.empty()) return true;
  const auto thickness = [](const Quad& box) { return std::min(WidthOf(box), HeightOf(box)); };
  const auto quartile = boxes.begin() + std::ssize(boxes) / 4;
  std::ranges::nth_element(boxes, quartile, {}, thickness);
  return thickness(*quartile) * scale < kLeastThickness;
}

// Moves a box of the map to whole pixels of the upright page, and from there to the picture.
Quad ToPicture(const Quad& box, const ProbabilityMap& map, const Quad& page) {
  const float width = WidthOf(page);
  const float height = HeightOf(page);
  const auto pixel = [](float at, int map_extent, float extent) {
    return std::clamp(std::round(at * extent / static_cast<float>(map_extent)), 0.0F, extent);
  };
  std::vector<Point> corners;
  for (const Point corner : box)
    corners.push_back({pixel(corner.x, map.width, width), pixel(corner.y, map.height, height)});
  Quad moved = SmallestRectangle(std::move(corners));
  const Point along = (page[1] - page[0]) * (1 / width);
  const Point unit = {std::round(along.x), std::round(along.y)};
  for (Point& corner : moved) corner = page[0] + unit * corner.x + Clockwise(unit) * corner.y;
  return moved;
}

}  // namespace

void DetectorSettings::Tune(const OcrTuning& changes) {
  const auto choose = [](std::optional<float> change, const char* key, float& value, float most) {
    value = change.value_or(value);
    Check(value >= 0 && value <= most, "the detector's {} is {}, not from 0 to {}", key, value,
          most);
  };
  choose(changes.pixel_threshold, "thresh", boxes.pixel_threshold, 1);
  choose(changes.box_threshold, "box_thresh", boxes.box_threshold, 1);
  choose(changes.unclip_ratio, "unclip_ratio", boxes.unclip_ratio, 10);
  if (!changes.min_side && !changes.max_side) return;
  size = {changes.min_side.value_or(size.min_side), changes.max_side.value_or(size.max_side)};
  Check(size.min_side > 0, "min_side is {}, which is not positive", size.min_side);
  Check(size.max_side >= DetectorSize::kStride, "max_side is {}, which is under {}", size.max_side,
        DetectorSize::kStride);
  if (changes.max_side) may_look_closer = false;
}

Detector::Detector(const LoadedModel& loaded, const OcrOptions& options,
                   std::shared_ptr<Slots> slots)
    : settings_(SettingsOf(loaded, options)),
      model_(loaded.model, 0, settings_.sampling, std::move(slots),
             {RunsOnDevice(loaded.model.options()) ? kBatchPixels : 0, kThreads}) {}

std::vector<Quad> Detector::Find(const Call& call, const Tensor& picture, const Quad& page,
                                 const DetectorSettings& settings) const {
  const Size size = settings.size.For(WidthOf(page), HeightOf(page));
  std::vector<Quad> boxes = FindAt(call, picture, page, size, settings.boxes);
  const Size closer = DetectorSize{settings.size.min_side}.For(WidthOf(page), HeightOf(page));
  // A slightly larger image would show nothing more.
  if (settings.may_look_closer &&
      4 * std::max(closer.width, closer.height) > 5 * std::max(size.width, size.height) &&
      IsIllegible(boxes, static_cast<float>(size.width) / WidthOf(page)))
    boxes = FindAt(call, picture, page, closer, settings.boxes);
  return boxes;
}

std::vector<Quad> Detector::FindAt(const Call& call, const Tensor& picture, const Quad& page,
                                   Size size, const BoxSettings& settings) const {
  const auto [width, height] = size;
  std::vector<Quad> boxes;
  ImageRequest request;
  request.region = {picture, MapOnto(page, width, height), 0, 0, width, height};
  request.width = width;
  request.height = height;
  // Finding the boxes here is quicker than copying the map out.
  request.take = [&](const std::vector<Tensor>& outputs, int index, int count) {
    const std::vector<int64_t>& shape = outputs[0].shape();
    Check(shape[0] == count && outputs[0].size() > 0,
          "the detector does not give a map for each page");
    const ProbabilityMap map = {outputs[0].data<float>() + outputs[0].size() / count * index,
                                static_cast<int>(shape[3]), static_cast<int>(shape[2])};
    boxes = FindBoxes(map, settings);
    for (Quad& box : boxes) box = ToPicture(box, map, page);
  };
  model_.Run(call, {&request, 1});
  std::erase_if(boxes, [](const Quad& box) { return std::min(WidthOf(box), HeightOf(box)) < 1; });
  return boxes;
}

Tensor PageInput(const LoadedModel& loaded, const Image& page) {
  const DetectorSettings settings = SettingsOf(loaded, {});
  const Quad outline = UprightRectangle(page.width(), page.height());
  return InputOf(page, outline, settings.size.For(WidthOf(outline), HeightOf(outline)),
                 settings.sampling);
}

}  // namespace skiff::tasks
