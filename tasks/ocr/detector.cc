#include "ocr/detector.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ocr/geometry.h"

namespace skiff::tasks {
namespace {

constexpr int kStride = 32;  // The network halves an image five times.
// A detection takes the most memory of any stage, so it gets several cores and few run at once.
constexpr int kThreads = 4;
// A device takes pages of one size together, up to this many pixels.
constexpr int64_t kBatchPixels = 4 << 20;

int Side(const Setting& setting) {
  const int side = setting.Integer();
  Check(side > 0 && side <= 8 * DetectorSettings::kMaxSide, "{} is {}, which is out of range",
        setting.path(), side);
  return side;
}

void SetSize(const Setting& step, DetectorSettings& settings) {
  if (const std::vector<Setting> shape = step["image_shape"].Items(); !shape.empty()) {
    Check(shape.size() >= 2 && !step["keep_ratio"].FlagOr(false),
          "{} must be a height and a width, without keep_ratio", step["image_shape"].path());
    settings.fixed_size = {Side(shape.back()), Side(shape[shape.size() - 2])};
  } else if (step["resize_long"]) {
    settings.max_side = Side(step["resize_long"]);
  } else if (step["limit_side_len"]) {
    const std::string type = step["limit_type"].TextOr("min");
    Check(type == "min" || type == "max" || type == "resize_long", "{} is '{}', which is not known",
          step["limit_type"].path(), type);
    (type == "min" ? settings.min_side : settings.max_side) = Side(step["limit_side_len"]);
  }
}

// An absent step gives the defaults.
void SetNormalization(const Setting& step, Sampling& sampling) {
  const auto mean = step["mean"] ? step["mean"].Colours() : std::array{0.485F, 0.456F, 0.406F};
  const auto deviation = step["std"] ? step["std"].Colours() : std::array{0.229F, 0.224F, 0.225F};
  const auto scale = static_cast<float>(step["scale"].NumberOr(1.0 / 255));
  for (size_t c = 0; c < 3; ++c) {
    Check(deviation[c] != 0, "{} is zero", step["std"].path());
    sampling.scale[c] = scale / deviation[c];
    sampling.shift[c] = -mean[c] / deviation[c];
  }
}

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
  DetectorSettings settings = {{.channels = {2, 1, 0}}, BoxSettingsOf(loaded)};
  SetNormalization({}, settings.sampling);
  for (const Step& step : loaded.Steps({"DecodeImage", "DetResizeForTest", "NormalizeImage"})) {
    if (step.name == "DecodeImage") SetColourOrder(step.settings, settings.sampling);
    if (step.name == "DetResizeForTest") SetSize(step.settings, settings);
    if (step.name == "NormalizeImage") SetNormalization(step.settings, settings.sampling);
  }
  settings.may_look_closer = !settings.fixed_size;
  settings.Tune({.max_side = options.max_side,
                 .pixel_threshold = options.pixel_threshold,
                 .box_threshold = options.box_threshold,
                 .unclip_ratio = options.unclip_ratio});
  return settings;
}

std::array<int, 2> SizeFor(const Quad& page, int min_side, int max_side) {
  const double width = WidthOf(page);
  const double height = HeightOf(page);
  const double scale = std::min(std::max(1.0, min_side / std::min(width, height)),
                                max_side / std::max(width, height));
  const auto side = [&](double extent) {
    return std::max(static_cast<int>(std::rint(extent * scale / kStride)), 1) * kStride;
  };
  return {side(width), side(height)};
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
  min_side = changes.min_side.value_or(min_side);
  max_side = changes.max_side.value_or(max_side);
  Check(min_side > 0, "min_side is {}, which is not positive", min_side);
  Check(max_side >= kStride, "max_side is {}, which is under {}", max_side, kStride);
  fixed_size.reset();
  if (changes.max_side) may_look_closer = false;
}

Detector::Detector(const LoadedModel& loaded, const OcrOptions& options,
                   std::shared_ptr<Slots> slots)
    : settings_(SettingsOf(loaded, options)),
      model_(loaded.model, 0, settings_.sampling, std::move(slots),
             {RunsOnDevice(loaded.model.options()) ? kBatchPixels : 0, kThreads}) {}

std::vector<Quad> Detector::Find(const Call& call, const Tensor& picture, const Quad& page,
                                 const DetectorSettings& settings) const {
  const auto size =
      settings.fixed_size.value_or(SizeFor(page, settings.min_side, settings.max_side));
  std::vector<Quad> boxes = FindAt(call, picture, page, size, settings.boxes);
  const auto closer = SizeFor(page, settings.min_side, DetectorSettings::kMaxSide);
  // A slightly larger image would show nothing more.
  if (settings.may_look_closer && 4 * std::ranges::max(closer) > 5 * std::ranges::max(size) &&
      IsIllegible(boxes, static_cast<float>(size[0]) / WidthOf(page)))
    boxes = FindAt(call, picture, page, closer, settings.boxes);
  return boxes;
}

std::vector<Quad> Detector::FindAt(const Call& call, const Tensor& picture, const Quad& page,
                                   std::array<int, 2> size, const BoxSettings& settings) const {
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

}  // namespace skiff::tasks
